package planner

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
)

// maxPath is the longest path that Linux takes.
const maxPath = 4096

type dirs struct {
	builds, project string
	// shared means that project is on a volume that other pods see too.
	shared bool
	// origin is who chose project.
	origin origin
}

func (p *planner) chooseDirs() error {
	p.dirs.builds = path.Join("/", p.Runner.EffectiveBuildsDir())
	// Until the choice is made, CI_PROJECT_DIR is empty.
	vs := expandAll(p.definitions())
	lasting := p.patchedMountPaths()
	for _, mountPath := range p.lastingMountPaths() {
		lasting = append(lasting, vs.Expand(mountPath))
	}
	if err := vs.Err(); err != nil {
		return err
	}
	// The lock is beside the project folder, so it needs the folder above on the volume.
	if custom := vs.final.Get("GIT_CLONE_PATH"); custom != "" {
		p.dirs.shared = isMounted(lasting, p.dirs.builds, path.Dir(path.Clean(custom)))
		return p.useClonePath(custom)
	}

	p.dirs.project = path.Join(p.dirs.builds, p.ticket.Project)
	p.dirs.shared = isMounted(lasting, p.dirs.builds, path.Dir(p.dirs.project))
	// A slot's folder would not be on a volume that is mounted further down.
	if isMounted(lasting, p.dirs.builds, p.dirs.builds) {
		slot := strconv.Itoa(p.Slot.Project)
		if isProtected(p.Payload) {
			slot += "-protected"
		}
		p.dirs.project = path.Join(p.dirs.builds, p.Runner.ShortToken(), slot, p.ticket.Project)
	}
	if strings.EqualFold(strings.TrimSpace(vs.final.Get("GIT_STRATEGY")), "empty") {
		p.dirs.project += "-empty"
	}
	return nil
}

// isMounted reports whether one of the mounts holds dir. One above builds is hidden by the pod's own volume there.
func isMounted(mountPaths []string, builds, dir string) bool {
	holds := func(outer, inner string) bool {
		return strings.HasPrefix(inner+"/", strings.TrimSuffix(outer, "/")+"/")
	}
	return slices.ContainsFunc(mountPaths, func(mountPath string) bool {
		mountPath = path.Join("/", mountPath)
		return holds(builds, mountPath) && holds(mountPath, dir)
	})
}

// patchedMountPaths asks about a first draft of the Spec, since the real one has the project folder in its variables.
func (p *planner) patchedMountPaths() []string {
	if p.PatchedMounts == nil || len(p.Runner.Kubernetes.PodSpec) == 0 {
		return nil
	}
	draft := *p
	draft.warnings, draft.variables = nil, expandAll(p.definitions())
	spec, err := draft.spec()
	if err != nil {
		return nil // The real one says why.
	}
	return p.PatchedMounts(spec)
}

// isProtected uses the variable only if GitLab sends no field for this.
func isProtected(payload *job.Payload) bool {
	if payload.Git.Protected != nil {
		return *payload.Git.Protected
	}
	return gitLabsOwn(payload, "CI_COMMIT_REF_PROTECTED") == "true"
}

func (p *planner) useClonePath(custom string) error {
	if !p.Runner.CustomBuildDir.EffectiveEnabled() {
		return refusef("GIT_CLONE_PATH is not allowed on this runner; unset it, or set custom_build_dir.enabled = true")
	}
	if len(custom) > maxPath {
		return refusef("GIT_CLONE_PATH is longer than %d bytes, which no path can be; shorten it", maxPath)
	}
	p.dirs.project, p.dirs.origin = path.Clean(custom), fromJob
	// builds_dir itself will not do, since <project dir>.tmp would be off the volume.
	if below, ok := strings.CutPrefix(p.dirs.project, strings.TrimSuffix(p.dirs.builds, "/")+"/"); !ok || below == "" {
		return refusef("GIT_CLONE_PATH=%q is not inside the builds directory %s; start it with $CI_BUILDS_DIR/", custom, p.dirs.builds)
	}
	return nil
}

// lastingMountPaths are those of the writable volumes that outlive a pod.
func (p *planner) lastingMountPaths() []string {
	var paths []string
	volumes := p.Runner.Kubernetes.Volumes
	for _, v := range volumes.HostPath {
		paths = append(paths, v.MountPath)
	}
	for _, v := range volumes.PVC {
		paths = append(paths, v.MountPath)
	}
	for _, v := range volumes.CSI {
		paths = append(paths, v.MountPath)
	}
	for _, v := range volumes.NFS {
		paths = append(paths, v.MountPath)
	}
	return paths
}

// projectPath is "group/project". It comes from the repository's URL where
// there is one, because a job can redefine CI_PROJECT_PATH.
func projectPath(payload *job.Payload) string {
	name := payload.Variables.Get("CI_PROJECT_PATH")
	if repository, err := url.Parse(payload.Git.RepoURL); err == nil && repository.Host != "" {
		name = strings.TrimSuffix(repository.Path, ".git")
	}
	return cmp.Or(path.Join("/", name)[1:], fmt.Sprintf("project-%d", payload.Info.ProjectID))
}
