//go:build linux

package git

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/podrunner/gitlab-runner/helpers/archive"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/helpers/transfer"
)

// receiveArchive unpacks the plan's archive of sources into the project folder.
func receiveArchive(ctx context.Context, j jobenv.Job) error {
	client, err := transfer.NewClient(j, transfer.Limits{})
	if err != nil {
		return err
	}
	defer client.Close()
	var extraction archive.Extraction
	err = client.Retry(ctx, 30*time.Second, func() error {
		response, err := client.Open(ctx, transfer.Request{Method: http.MethodGet, URL: j.Plan.Sources.ArchiveURL})
		if err != nil {
			return err
		}
		defer response.Body.Close()
		extraction, err = archive.ExtractTarGzip(ctx, j.Plan.ProjectDir, response.Body)
		return err
	})
	if err != nil {
		return fmt.Errorf("receiving the sources: %w", err)
	}
	for _, warning := range extraction.Warnings {
		j.Log.Warnf("%s", warning)
	}
	j.Log.Printf("Received %d files", extraction.Files)
	return nil
}
