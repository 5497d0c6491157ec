package logging

import (
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFormats(t *testing.T) {
	for format, want := range map[string]string{
		"":     `^WARNING: Late  job=7 name="a\\nb"\n$`,
		"Text": `^time="[^"]+" level=warning msg=Late job=7 name="a\\nb"\n$`,
		"json": `^{"job":7,"level":"warning","msg":"Late","name":"a\\nb","time":"[^"]+"}\n$`,
	} {
		var out strings.Builder
		log := New(&out)
		require.NoError(t, Configure(log, "WARN", format))
		log.Info("Left out")
		log.WithFields(logrus.Fields{"name": "a\nb", "job": 7}).Warn("Late")
		assert.Regexp(t, want, out.String())
	}
}

func TestBadSettingsChangeNothing(t *testing.T) {
	log := New(nil)
	require.ErrorContains(t, Configure(log, "loud", "json"), `no log level "loud"`)
	require.ErrorContains(t, Configure(log, "debug", "xml"), `no log format "xml"`)
	assert.Equal(t, logrus.InfoLevel, log.GetLevel())
	assert.Equal(t, runnerFormat{}, log.Formatter)
}
