package gitlab

import (
	"errors"
	"os"
)

// logInMemory is how much of a log gathers in memory before it moves to the disk.
const logInMemory = 64 << 10

// logStore holds a job's log from start on: first in a temporary file, and the
// rest in memory. A short log never opens a file.
type logStore struct {
	start  int64
	file   *os.File
	inFile int64
	memory []byte
}

func (s *logStore) end() int64 { return s.start + s.inFile + int64(len(s.memory)) }

// moveToDisk empties the memory, unless that holds little.
func (s *logStore) moveToDisk() error {
	if len(s.memory) < logInMemory {
		return nil
	}
	if s.file == nil {
		file, err := os.CreateTemp("", "podrunner-log-")
		if err != nil {
			return err
		}
		// With no name, the file cannot outlive the process.
		if err := os.Remove(file.Name()); err != nil {
			return errors.Join(err, file.Close())
		}
		s.file = file
	}
	if _, err := s.file.WriteAt(s.memory, s.inFile); err != nil {
		return err
	}
	s.inFile, s.memory = s.inFile+int64(len(s.memory)), nil
	return nil
}

// read copies what the store has of the log between two offsets.
func (s *logStore) read(from, to int64) ([]byte, error) {
	from, to = max(from, s.start)-s.start, min(to, s.end())-s.start
	if from >= to {
		return nil, nil
	}
	data := make([]byte, to-from)
	onDisk := max(min(to, s.inFile)-from, 0)
	if onDisk > 0 {
		if _, err := s.file.ReadAt(data[:onDisk], from); err != nil {
			return nil, err
		}
	}
	copy(data[onDisk:], s.memory[max(from-s.inFile, 0):])
	return data, nil
}

// discard drops the log up to an offset, provided that the whole file lies before it.
func (s *logStore) discard(offset int64) {
	offset = min(offset, s.end())
	if offset < s.start+s.inFile {
		return
	}
	if s.file != nil {
		_ = s.file.Close()
	}
	*s = logStore{start: offset, memory: s.memory[offset-s.start-s.inFile:]}
}
