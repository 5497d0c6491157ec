package stream

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/boot"
)

// compression is the level past which the program hardly shrinks, while the first job waits longer.
const compression = 8

// sendProgram answers what follows boot.NeedBinary.
func (d *Dialer) sendProgram(to io.Writer, request string) error {
	machine, unzips := strings.CutSuffix(request, boot.Gzip)
	file, err := d.Program(machine)
	if err != nil {
		return job.Failf(job.ConfigurationError, "%v", err).Because(job.CauseArchitecture)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	program, size := io.Reader(file), info.Size()
	if unzips {
		once, _ := d.compressed.LoadOrStore(machine, sync.OnceValues(func() ([]byte, error) { return compress(file) }))
		data, err := once.(func() ([]byte, error))()
		if err != nil {
			d.compressed.Delete(machine)
			return err
		}
		// In pieces, so that each counts as progress.
		program, size = io.LimitReader(bytes.NewReader(data), int64(len(data))), int64(len(data))
	}
	if _, err := fmt.Fprintln(to, size); err != nil {
		return err
	}
	_, err = io.Copy(to, program)
	return err
}

func compress(program io.Reader) ([]byte, error) {
	var data bytes.Buffer
	zip, _ := gzip.NewWriterLevel(&data, compression) // The level is valid.
	if _, err := io.Copy(zip, program); err != nil {
		return nil, err
	}
	err := zip.Close()
	return bytes.Clone(data.Bytes()), err
}
