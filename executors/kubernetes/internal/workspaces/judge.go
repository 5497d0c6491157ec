package workspaces

import (
	"time"

	"github.com/podrunner/gitlab-runner/common/config"
)

// End is what is known of the end of one use of a claim.
type End int

const (
	unknown End = iota
	// Unused means that the pod was never made.
	Unused
	// NoRoom means that no node took the pod in time, for a cause that is not its volume. That does not count against the claim.
	NoRoom
	// NoVolume means that the claim did not bind or attach in time.
	NoVolume
	// Broken means that the volume cannot serve a job.
	Broken
	// stopped and ran mean that the pod has stopped and gone, before or after its helper began.
	stopped
	ran
	// killed is like ran, but the helper could not put the job's files away.
	killed
	// lost means that the pod has gone, and its containers may still be running.
	lost
)

// judgement is what becomes of a claim. The zero value leaves it as it is.
type judgement struct {
	write *State
	// remove is the reason for its deletion.
	remove string
}

// afterUse judges a claim that is taken. wasNew means that it had no volume then.
func afterUse(state State, end End, wasNew bool, idle time.Duration, now time.Time) judgement {
	switch end {
	case Unused, stopped, ran, killed:
		state.Use, state.Pod, state.Used, state.Expires = "", "", now, now.Add(idle)
		if end == ran || end == killed {
			state.Missed, state.Unclean = time.Time{}, end == killed
		}
		return judgement{write: &state}
	case NoVolume:
		if wasNew || !state.Missed.IsZero() {
			return judgement{remove: "no pod could start with it"}
		}
		// Its node may have room again later. It stays taken until the pod is gone.
		state.Missed = now
		return judgement{write: &state}
	case Broken:
		return judgement{remove: "its volume could not serve a job"}
	case lost:
		return judgement{remove: "its pod was not seen to stop"}
	}
	return judgement{}
}

// whileFree judges a free claim, and says when it expires. Another runner's, or one whose setting is gone, keeps its own time.
func whileFree(c Claim, runner string, settings config.Workspaces, now time.Time) (_ judgement, expires time.Time) {
	expires = c.Expires
	if c.Object.Labels[RunnerLabel] == runner && settings.Enabled() {
		expires = c.Used.Add(settings.EffectiveIdleTimeout())
		if placeOf(c.Object.Name) >= settings.EffectiveMax() {
			return judgement{remove: "max was lowered"}, expires
		}
	}
	if !now.Before(expires) {
		return judgement{remove: "it was idle for idle_timeout"}, expires
	}
	return judgement{}, expires
}
