package view

import (
	"regexp"
	"strings"
)

var (
	// ownSection matches the markers of the runner's sections. A script may print others.
	ownSection = regexp.MustCompile(`section_(start|end):\d+:(prepare_\w+|get_sources|restore_cache|download_artifacts|step_script|after_script|` +
		`archive_cache\w*|upload_artifacts_\w+|cleanup_\w+|job_cost)(?:\[[^\]]*\])?\r`)
	// routineLine matches what the runner says of each job that goes well. Any other line is shown.
	routineLine = regexp.MustCompile(`^(?:$|Job succeeded$|Running with Podrunner |Running on |Running in pod |Pod deadline: .*from the default\)$|(?:Received|Unpacked) \d+ files$|` +
		`(?:Uploading|Uploaded|Downloading) artifacts|(?:Checking|Creating) cache|The cache is up to date|.*: found \d+ matching )`)
)

// sections follows a log through its sections.
type sections struct{ current string }

// enter reads the markers in a line, and reports whether the line is routine. The text is the line, cleaned.
func (s *sections) enter(line, text string) (routine bool) {
	heading := false
	if strings.Contains(line, "section_") {
		for _, marker := range ownSection.FindAllStringSubmatch(line, -1) {
			if s.current, heading = "", marker[1] == "start"; heading {
				s.current = marker[2]
			}
		}
	}
	return heading || s.current == "job_cost" || !s.inScript() && routineLine.MatchString(text)
}

func (s *sections) inScript() bool { return s.current == "step_script" || s.current == "after_script" }
