package backup

import (
	"fmt"
	"io"
	"os"
)

// spool is an encrypted backup in a temporary file. A busy swarm's log does not compress, and would not be welcome in memory.
type spool struct {
	file *os.File
	size int64
}

func newSpool(fill func(io.Writer) error) (*spool, error) {
	file, err := os.CreateTemp("", "nodekeeper-")
	if err != nil {
		return nil, fmt.Errorf("make a temporary file for the encrypted backup; TMPDIR names another folder: %w", err)
	}
	_ = os.Remove(file.Name()) // an open file needs no name, so a crash leaves nothing
	s := &spool{file: file}
	if err = fill(file); err == nil {
		s.size, err = file.Seek(0, io.SeekCurrent)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *spool) reader() io.ReadSeeker { return io.NewSectionReader(s.file, 0, s.size) }

func (s *spool) close() { _ = s.file.Close() }
