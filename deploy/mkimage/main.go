// Command mkimage lays a program over a base image, for several architectures and with no
// container engine. `make images` runs it.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const usage = "usage: mkimage [FLAGS] podrunner|podrunner-helper|podrunner-controllers ARCH=PROGRAM [ARCH=PROGRAM]"

// Registries' credentials come from Docker's or Podman's config file.
var credentials = remote.WithAuthFromKeychain(authn.DefaultKeychain)

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "mkimage:", err)
		os.Exit(1)
	}
}

func run(args []string, out io.Writer) error {
	flags := flag.NewFlagSet("mkimage", flag.ExitOnError)
	base := flags.String("base", "", "the base `image`, in place of the default")
	version := flags.String("version", "dev", "the `version` for the image's label")
	folder := flags.String("layout", "", "write an OCI layout to this `folder`")
	target := flags.String("push", "", "push the image under this `name`")
	_ = flags.Parse(args) // It exits on an error.
	recipe, known := recipes[flags.Arg(0)]
	if !known || flags.NArg() < 2 {
		return errors.New(usage)
	}

	var index v1.ImageIndex = empty.Index
	for _, pair := range flags.Args()[1:] {
		arch, program, _ := strings.Cut(pair, "=")
		platform := v1.Platform{OS: "linux", Architecture: arch}
		baseName := cmp.Or(*base, recipe.defaultBase(arch))
		baseImage, err := pull(baseName, platform)
		if err != nil {
			return fmt.Errorf("base image %s: %w", baseName, err)
		}
		image, err := recipe.build(baseImage, program, *version, out)
		if err != nil {
			return fmt.Errorf("%s for %s on %s: %w", flags.Arg(0), arch, baseName, err)
		}
		if isDocker(image) {
			index = mutate.IndexMediaType(index, types.DockerManifestList)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	return errors.Join(write(index, *folder, out), push(index, *target, out))
}

func pull(image string, platform v1.Platform) (v1.Image, error) {
	reference, err := name.ParseReference(image)
	if err != nil {
		return nil, err
	}
	base, err := remote.Image(reference, credentials, remote.WithPlatform(platform))
	if err != nil {
		return nil, err
	}
	config, err := base.ConfigFile()
	if err != nil {
		return nil, err
	}
	if config.Architecture != platform.Architecture {
		return nil, fmt.Errorf("it is for %s alone: name one that has %s too", config.Architecture, platform.Architecture)
	}
	return base, nil
}

func write(index v1.ImageIndex, folder string, out io.Writer) error {
	if folder == "" {
		return nil
	}
	// A layout's own index lists images, so one of several architectures goes a level down.
	if _, err := layout.Write(folder, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: index})); err != nil {
		return err
	}
	fmt.Fprintln(out, "Wrote", folder)
	return nil
}

func push(index v1.ImageIndex, target string, out io.Writer) error {
	if target == "" {
		return nil
	}
	reference, err := name.ParseReference(target)
	if err != nil {
		return err
	}
	if err := remote.WriteIndex(reference, index, credentials); err != nil {
		return fmt.Errorf("pushing %s: %w", target, err)
	}
	fmt.Fprintln(out, "Pushed", target)
	return nil
}
