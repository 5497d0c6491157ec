// Package logging sets up the runner's own log. A job's log is package joblog.
package logging

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/sirupsen/logrus"
)

// New returns a log in the default format, at level info.
func New(out io.Writer) *logrus.Logger {
	log := logrus.New()
	log.SetOutput(out)
	log.SetFormatter(runnerFormat{})
	return log
}

// Configure sets the level and the format, or neither. Empty means the default.
func Configure(log *logrus.Logger, level, format string) error {
	threshold, err := logrus.ParseLevel(cmp.Or(level, "info"))
	if err != nil {
		return fmt.Errorf("there is no log level %q: use debug, info, warn, error, fatal or panic", level)
	}
	switch strings.ToLower(format) {
	case "", "runner":
		log.SetFormatter(runnerFormat{})
	case "text":
		log.SetFormatter(&logrus.TextFormatter{DisableColors: true})
	case "json":
		log.SetFormatter(&logrus.JSONFormatter{})
	default:
		return fmt.Errorf("there is no log format %q: use runner, text or json", format)
	}
	log.SetLevel(threshold)
	return nil
}

// runnerFormat is for people: the message, then its fields.
type runnerFormat struct{}

func (runnerFormat) Format(entry *logrus.Entry) ([]byte, error) {
	var line []byte
	if entry.Level <= logrus.WarnLevel {
		line = append(line, strings.ToUpper(entry.Level.String())+": "...)
	}
	line = append(line, entry.Message...)
	if len(entry.Data) > 0 {
		line = append(line, ' ')
	}
	for _, key := range slices.Sorted(maps.Keys(entry.Data)) {
		value := fmt.Sprint(entry.Data[key])
		if strings.ContainsFunc(value, needsQuotes) {
			value = strconv.Quote(value)
		}
		line = fmt.Appendf(line, " %s=%s", key, value)
	}
	return append(line, '\n'), nil
}

func needsQuotes(r rune) bool { return r == ' ' || r == '"' || !unicode.IsPrint(r) }
