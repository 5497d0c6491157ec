package history

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/sizing"
)

const (
	// Label marks the ConfigMaps of the history. Its value is their format.
	Label   = "podrunner.dev/history"
	version = 1

	numberAnnotation = "podrunner.dev/write"
	batchAnnotation  = "podrunner.dev/batch"
	dataKey          = "jobs.json.gz"

	shards      = 16
	maxPacked   = corev1.MaxSecretSize - 4<<10 // a ConfigMap has the same limit
	maxUnpacked = 32 << 20
)

var errLaterFormat = errors.New("a later release has written it")

type entry struct {
	sizing.Key
	sizing.Record
}

// shard is one ConfigMap, as the write with this number left it.
type shard struct {
	number  int64
	batch   string
	entries []entry
}

func nameOf(number int64) string { return fmt.Sprintf("podrunner-history-%d", number%shards) }

// pack leaves out the oldest entries if not all fit.
func (s shard) pack() *corev1.ConfigMap {
	slices.SortFunc(s.entries, newestFirst)
	var packed bytes.Buffer
	for entries := s.entries; packed.Len() == 0 || packed.Len() > maxPacked; entries = entries[:len(entries)*7/8] {
		packed.Reset()
		zip := gzip.NewWriter(&packed)
		_ = json.NewEncoder(zip).Encode(entries) // These are plain values, and a buffer takes all.
		_ = zip.Close()
	}
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name: nameOf(s.number), Labels: map[string]string{Label: strconv.Itoa(version)},
			Annotations: map[string]string{numberAnnotation: strconv.FormatInt(s.number, 10), batchAnnotation: s.batch},
		},
		BinaryData: map[string][]byte{dataKey: packed.Bytes()},
	}
}

// newestFirst has no ties, so that all replicas forget the same jobs.
func newestFirst(a, b entry) int {
	if a.Last != b.Last {
		return cmp.Compare(b.Last, a.Last)
	}
	return cmp.Or(cmp.Compare(a.ProjectID, b.ProjectID), cmp.Compare(a.Job, b.Job), cmp.Compare(a.Project, b.Project), cmp.Compare(a.Server, b.Server))
}

// numberOf is -1 for a ConfigMap whose number is missing, or does not go with its name.
func numberOf(object *corev1.ConfigMap) int64 {
	number, err := strconv.ParseUint(object.Annotations[numberAnnotation], 10, 48)
	if err != nil || nameOf(int64(number)) != object.Name {
		return -1
	}
	return int64(number)
}

// unpack gives no entries with an error.
func unpack(object *corev1.ConfigMap) (shard, error) {
	s := shard{number: numberOf(object), batch: object.Annotations[batchAnnotation]}
	if format, _ := strconv.Atoi(object.Labels[Label]); format > version {
		return s, errLaterFormat
	}
	if s.number < 0 {
		return s, errors.New("its annotation " + numberAnnotation + " is wrong")
	}
	zip, err := gzip.NewReader(bytes.NewReader(object.BinaryData[dataKey]))
	if err != nil {
		return s, err
	}
	var entries []entry
	if err := json.NewDecoder(io.LimitReader(zip, maxUnpacked)).Decode(&entries); err != nil {
		return s, err
	}
	s.entries = entries
	return s, nil
}
