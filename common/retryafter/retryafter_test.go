package retryafter

import (
	"math"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWait(t *testing.T) {
	now := time.Date(2026, time.March, 4, 9, 15, 0, 0, time.UTC)
	const inAMinute = "Wed, 04 Mar 2026 09:16:00 GMT"
	for name, test := range map[string]struct {
		retryAfter, resetTime string
		want                  time.Duration
	}{
		"none":                   {},
		"seconds":                {retryAfter: "42", want: 42 * time.Second},
		"a date":                 {retryAfter: inAMinute, want: time.Minute},
		"a date in the past":     {retryAfter: "Wed, 04 Mar 2026 09:14:00 GMT"},
		"GitLab's date":          {resetTime: inAMinute, want: time.Minute},
		"both":                   {retryAfter: "42", resetTime: inAMinute, want: 42 * time.Second},
		"nonsense beside a date": {retryAfter: "soon", resetTime: inAMinute, want: time.Minute},
		"negative":               {retryAfter: "-5"},
		"too large":              {retryAfter: "99999999999999999999", want: math.MaxInt32 * time.Second},
	} {
		header := http.Header{}
		header.Set("Retry-After", test.retryAfter)
		header.Set("RateLimit-ResetTime", test.resetTime)
		assert.Equal(t, test.want, Wait(header, now), name)
	}
}
