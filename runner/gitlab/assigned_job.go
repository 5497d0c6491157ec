package gitlab

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
)

const maxPayload = 64 << 20

// AssignedJob is a job that GitLab has given to this runner.
type AssignedJob struct {
	Payload *job.Payload
	// JSON is the payload as it came, if it could be read.
	JSON   []byte
	Taken  time.Time
	Server plan.Server
	// Session is that of the request.
	Session *Session
	// PayloadError is why the job cannot run. Payload then holds only enough to report that.
	PayloadError *job.Failure
}

// ReadAssignedJob reads the body of GitLab's answer, or the JSON of an earlier reading.
func ReadAssignedJob(body io.Reader) (*AssignedJob, error) { return readAssignedJob(body, maxPayload) }

func readAssignedJob(body io.Reader, limit int) (*AssignedJob, error) {
	assigned := &AssignedJob{Payload: &job.Payload{}, Taken: time.Now()}
	data, err := io.ReadAll(io.LimitReader(body, int64(limit)+1))
	if len(data) > limit {
		assigned.PayloadError = job.Failf(job.ConfigurationError,
			"the job's description is larger than %d MiB: move large variables into files, artifacts or a secret store", limit>>20)
	} else if err != nil {
		assigned.PayloadError = job.Failf(job.SystemFailure, "the job's description was cut off on its way from GitLab: %v", err)
	} else if err := json.Unmarshal(data, assigned.Payload); err != nil {
		assigned.PayloadError = job.Failf(job.SystemFailure, "the runner cannot read the job's description: %v", err)
	}
	if assigned.PayloadError != nil {
		assigned.Payload = decodePartial(data)
	} else {
		assigned.JSON = data
	}
	if assigned.Payload.ID == 0 || assigned.Payload.Token == "" {
		err := errors.New("GitLab handed out a job with no readable id and token, which stays running until GitLab drops it")
		if assigned.PayloadError != nil {
			err = fmt.Errorf("%w: %w", err, assigned.PayloadError)
		}
		return nil, err
	}
	return assigned, nil
}

// decodePartial reads what a report needs from as much of a payload as is sound.
func decodePartial(data []byte) *job.Payload {
	payload := &job.Payload{}
	decoder := json.NewDecoder(bytes.NewReader(data))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return payload
	}
	for decoder.More() {
		var value json.RawMessage
		key, err := decoder.Token()
		if err != nil || decoder.Decode(&value) != nil {
			break
		}
		switch key {
		case "id":
			_ = json.Unmarshal(value, &payload.ID)
		case "token":
			_ = json.Unmarshal(value, &payload.Token)
		case "job_info":
			_ = json.Unmarshal(value, &payload.Info)
		case "runner_info":
			_ = json.Unmarshal(value, &payload.Runner)
		case "features":
			_ = json.Unmarshal(value, &payload.Features)
		}
	}
	return payload
}
