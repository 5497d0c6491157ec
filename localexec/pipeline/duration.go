package pipeline

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

const (
	day         = 24 * time.Hour
	maxDuration = 31 * day
)

var (
	durationPart = regexp.MustCompile(`^(\d+(?:\.\d+)?|\.\d+)\s*([a-z]*)[\s,]*(?:(?:and|with|plus)\s+)?`)
	clockTime    = regexp.MustCompile(`^(?:(\d+):)?(\d+):(\d+(?:\.\d+)?)$`)

	ones = strings.Fields(`zero one two three four five six seven eight nine ten
		eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen`)
	tens          = strings.Fields("twenty thirty forty fifty sixty seventy eighty ninety")
	numberWord    = regexp.MustCompile(`\b(?:` + strings.Join(slices.Concat(ones, tens), "|") + `|an?|hundred(?: and)?)\b`)
	numberInWords = regexp.MustCompile(fmt.Sprintf(`%[1]s(?:[ -]%[1]s)*`, numberWord))

	durationUnits = map[string]time.Duration{
		"": time.Second, "s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": day, "dy": day, "day": day,
		"w": 7 * day, "wk": 7 * day, "week": 7 * day,
		"mo": 30 * day, "month": 30 * day,
		"y": 365 * day, "yr": 365 * day, "year": 365 * day,
	}
)

func readDuration(v tree.Value) time.Duration {
	duration, ok := parseDuration(v.OnlyStr())
	if !ok {
		v.Failf(`%q is not a time from 1 second to 1 month: write it as "90 seconds", "1h 30m" or "3 hours 30 minutes"`, v.Text)
	}
	return duration
}

// checkPeriod is for a time of any length, which only GitLab acts on.
func checkPeriod(v tree.Value) {
	text := v.OnlyStr()
	if _, ok := parseSeconds(text); !ok && !strings.EqualFold(text, "never") && !strings.Contains(text, "$") {
		v.Failf(`%q is not a time: write it as "30 days", "1 week" or "never"`, text)
	}
}

func parseDuration(text string) (time.Duration, bool) {
	seconds, ok := parseSeconds(text)
	if !ok || seconds < 1 || seconds > maxDuration.Seconds() {
		return 0, false
	}
	return time.Duration(seconds * float64(time.Second)).Round(time.Second), true
}

// parseSeconds reads "42", "3 mins 4 sec", "2h20min", "one hour and 5 minutes" and "1:30:00".
func parseSeconds(text string) (float64, bool) {
	text = numberInWords.ReplaceAllStringFunc(strings.ToLower(strings.TrimSpace(text)), inDigits)
	if clock := clockTime.FindStringSubmatch(text); clock != nil {
		text = "0" + clock[1] + "h" + clock[2] + "m" + clock[3] + "s"
	}
	var seconds float64
	for text != "" {
		part := durationPart.FindStringSubmatch(text)
		if part == nil {
			return 0, false
		}
		unit, ok := durationUnits[part[2]]
		if singular := strings.TrimSuffix(part[2], "s"); !ok && len(singular) > 1 {
			unit, ok = durationUnits[singular]
		}
		amount, err := strconv.ParseFloat(part[1], 64)
		if !ok || err != nil {
			return 0, false
		}
		seconds += amount * unit.Seconds()
		text = text[len(part[0]):]
	}
	return seconds, true
}

// inDigits turns "an" into "1", and "one hundred and twenty-five" into "125".
func inDigits(words string) string {
	number := 0.0
	for _, word := range numberWord.FindAllString(words, -1) {
		switch {
		case strings.HasPrefix(word, "hundred"):
			number = max(number, 1) * 100
		case slices.Contains(tens, word):
			number += float64(20 + 10*slices.Index(tens, word))
		case slices.Contains(ones, word):
			number += float64(slices.Index(ones, word))
		default:
			number++
		}
	}
	return strconv.FormatFloat(number, 'f', 0, 64)
}
