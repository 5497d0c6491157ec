package pod

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/config"
)

// Raw sockets would let a job spoof its neighbours' traffic.
const droppedByDefault = "NET_RAW"

func (b *builder) podSecurityContext() *corev1.PodSecurityContext {
	c := b.config.PodSecurityContext
	return unlessEmpty(corev1.PodSecurityContext{
		RunAsUser:          c.RunAsUser,
		RunAsGroup:         c.RunAsGroup,
		RunAsNonRoot:       c.RunAsNonRoot,
		FSGroup:            c.FSGroup,
		SupplementalGroups: c.SupplementalGroups,
		SELinuxOptions:     unlessEmpty(corev1.SELinuxOptions{Type: c.SELinuxType}),
		SeccompProfile:     b.seccompProfile(c.SeccompProfile),
		AppArmorProfile:    b.appArmorProfile(c.AppArmorProfile),
	}).DeepCopy()
}

func (b *builder) securityContext(r role) *corev1.SecurityContext {
	k, c := b.config, r.security
	user, group, _ := strings.Cut(string(r.image.Options.Kubernetes.User), ":")
	return &corev1.SecurityContext{
		Privileged:               cmp.Or(c.Privileged, k.Privileged),
		AllowPrivilegeEscalation: cmp.Or(c.AllowPrivilegeEscalation, k.AllowPrivilegeEscalation),
		RunAsUser:                cmp.Or(c.RunAsUser, b.requestedID("user", user, cmp.Or(c.RunAsUser, k.PodSecurityContext.RunAsUser), k.AllowedUsers)),
		RunAsGroup:               cmp.Or(c.RunAsGroup, b.requestedID("group", group, cmp.Or(c.RunAsGroup, k.PodSecurityContext.RunAsGroup), k.AllowedGroups)),
		RunAsNonRoot:             c.RunAsNonRoot,
		ReadOnlyRootFilesystem:   c.ReadOnlyRootFilesystem,
		Capabilities:             b.capabilities(c.Capabilities),
		ProcMount:                b.procMount(c.ProcMount),
		SELinuxOptions:           unlessEmpty(corev1.SELinuxOptions{Type: c.SELinuxType}),
		SeccompProfile:           b.seccompProfile(c.SeccompProfile),
		AppArmorProfile:          b.appArmorProfile(c.AppArmorProfile),
	}
}

// requestedID returns the user or group that a job asks for, if it may have it.
// Ids are compared as numbers, so that "00" is root too.
func (b *builder) requestedID(kind, text string, configured *int64, allowed []string) *int64 {
	if text == "" {
		return nil
	}
	id, ok := parseID(text)
	listed := slices.ContainsFunc(allowed, func(entry string) bool {
		allowedID, ok := parseID(entry)
		return ok && allowedID == id
	})
	switch {
	case !ok:
		b.warnf("The %s %.50q in kubernetes:user is ignored: it must be a number.", kind, text)
	case configured != nil && *configured == id:
	case configured != nil:
		b.warnf("The %s %d in kubernetes:user is ignored: the runner sets run_as_%[1]s = %[3]d.", kind, id, *configured)
	case !listed && (id == 0 || len(allowed) > 0):
		b.warnf("The %s %d in kubernetes:user is ignored: it is not among the runner's allowed_%[1]ss.", kind, id)
	default:
		return &id
	}
	return nil
}

func parseID(text string) (int64, bool) {
	id, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
	return id, err == nil && id >= 0
}

func (b *builder) capabilities(own config.Capabilities) *corev1.Capabilities {
	k := b.config
	add := slices.DeleteFunc(slices.Clone(k.CapAdd), func(name string) bool { return slices.Contains(k.CapDrop, name) })
	drop := slices.Clone(k.CapDrop)
	if !slices.Contains(add, droppedByDefault) {
		drop = append(drop, droppedByDefault)
	}
	if own.Add != nil {
		add = own.Add
	}
	if own.Drop != nil {
		drop = own.Drop
	}
	return unlessEmpty(corev1.Capabilities{Add: asCapabilities(add), Drop: asCapabilities(drop)})
}

func asCapabilities(names []string) (capabilities []corev1.Capability) {
	for _, name := range names {
		capabilities = appendOnce(capabilities, corev1.Capability(name))
	}
	return capabilities
}

func (b *builder) procMount(name string) *corev1.ProcMountType {
	for _, known := range []corev1.ProcMountType{corev1.DefaultProcMount, corev1.UnmaskedProcMount} {
		if strings.EqualFold(name, string(known)) {
			return &known
		}
	}
	if name != "" {
		b.tellOperator("The runner's proc_mount %q is left out: it is neither Default nor Unmasked.", name)
	}
	return nil
}

func (b *builder) seccompProfile(p config.Profile) *corev1.SeccompProfile {
	kind, local := b.profile("seccomp_profile", p)
	return unlessEmpty(corev1.SeccompProfile{Type: corev1.SeccompProfileType(kind), LocalhostProfile: local})
}

func (b *builder) appArmorProfile(p config.Profile) *corev1.AppArmorProfile {
	kind, local := b.profile("app_armor_profile", p)
	return unlessEmpty(corev1.AppArmorProfile{Type: corev1.AppArmorProfileType(kind), LocalhostProfile: local})
}

func (b *builder) profile(key string, p config.Profile) (kind string, local *string) {
	switch {
	case p.Type == "RuntimeDefault" || p.Type == "Unconfined":
		return p.Type, nil
	case p.Type == "Localhost" && p.LocalhostProfile != "":
		return p.Type, &p.LocalhostProfile
	case p != config.Profile{}:
		b.failf("the runner's %s of type %.50q cannot be applied; use RuntimeDefault, Unconfined, or Localhost with a localhost_profile", key, p.Type)
	}
	return "", nil
}
