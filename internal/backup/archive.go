package backup

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"filippo.io/age"
)

// ErrUnusable marks a backup that is damaged, or that the key does not open. An older one may still serve.
var ErrUnusable = errors.New("cannot be used")

var errNewerFormat = errors.New("from a newer nodekeeper; upgrade this one")

// needed are the files without which an engine would start an empty swarm, or none.
var needed = []string{
	"swarm/certificates/swarm-node.crt",
	"swarm/certificates/swarm-node.key",
	"swarm/certificates/swarm-root-ca.crt",
	"swarm/raft/wal-v3-encrypted/*.wal",
}

// seal writes the manifest and the engine's tar of its folder as one tar, compressed and then encrypted.
func seal(out io.Writer, key *Key, manifest *Manifest, folder io.Reader) error {
	encrypted, err := age.Encrypt(out, key.recipient)
	if err != nil {
		return err
	}
	compressed, _ := gzip.NewWriterLevel(encrypted, gzip.BestSpeed) // the level is valid. Raft's files are encrypted, so only their zeros shrink
	files := tar.NewWriter(compressed)
	text, err := json.MarshalIndent(manifest, "", "  ")
	if err != nil {
		return err
	}
	if err := files.WriteHeader(&tar.Header{Name: manifestName, Mode: 0o600, Size: int64(len(text)), ModTime: manifest.Taken}); err != nil {
		return err
	}
	if _, err := files.Write(text); err != nil {
		return err
	}
	err = eachFile(tar.NewReader(folder), func(header *tar.Header, content io.Reader) error {
		if isSpare := strings.HasSuffix(header.Name, ".tmp"); isSpare { // raft keeps its next log file ready: 64 MB of zeros
			return nil
		}
		return copyFile(files, header.Name, header, content)
	})
	if err != nil {
		return err
	}
	return errors.Join(files.Close(), compressed.Close(), encrypted.Close())
}

// eachFile refuses a link, and a name outside the swarm's folder: extracting either could write anywhere on a manager.
func eachFile(files *tar.Reader, visit func(*tar.Header, io.Reader) error) error {
	for {
		header, err := files.Next()
		if err == io.EOF { // only the bare value is a proper end; age wraps it for a file that was cut off
			return nil
		}
		if err != nil {
			return err
		}
		isPlain := header.Typeflag == tar.TypeReg || header.Typeflag == tar.TypeDir
		name := strings.TrimSuffix(header.Name, "/")
		if !isPlain || !fs.ValidPath(name) || !strings.HasPrefix(name+"/", "swarm/") {
			return fmt.Errorf("%q is not a plain file or folder inside the swarm's folder", header.Name)
		}
		if err := visit(header, files); err != nil {
			return err
		}
	}
}

func copyFile(to *tar.Writer, name string, header *tar.Header, content io.Reader) error {
	plain := &tar.Header{Typeflag: header.Typeflag, Name: name, Size: header.Size, Mode: header.Mode & int64(fs.ModePerm), ModTime: header.ModTime}
	if err := to.WriteHeader(plain); err != nil {
		return err
	}
	_, err := io.Copy(to, content)
	return err
}

var errWrongKey = errors.New("it was encrypted with another key; check backup.key_file or backup.key_secret")

// opened is a backup that has been read as far as the end of its manifest.
type opened struct {
	Manifest
	plain io.Reader
	files *tar.Reader
}

func unseal(sealed io.Reader, key *Key) (*opened, error) {
	decrypted, err := age.Decrypt(sealed, key.identities...)
	if _, wrongKey := errors.AsType[*age.NoIdentityMatchError](err); wrongKey {
		return nil, errWrongKey
	}
	if err != nil {
		return nil, damaged(errors.New("it does not start like a file that age has encrypted")) // age's own error quotes the file
	}
	plain, err := gzip.NewReader(decrypted)
	if err != nil {
		return nil, damaged(err)
	}
	o := &opened{plain: plain, files: tar.NewReader(plain)}
	header, err := o.files.Next()
	if err != nil {
		return nil, damaged(err)
	}
	if header.Name != manifestName {
		return nil, damaged(errors.New("its first file is not " + manifestName))
	}
	err = json.NewDecoder(o.files).Decode(&o.Manifest)
	switch {
	case o.Format > format:
		return nil, fmt.Errorf("it has format %d, %w", o.Format, errNewerFormat)
	case err != nil:
		return nil, damaged(err)
	case o.Format != format, o.Swarm == "", o.Node == "":
		return nil, damaged(errors.New("its manifest lacks the format, the swarm or the node"))
	default:
		return o, nil
	}
}

func damaged(cause error) error { return fmt.Errorf("it is damaged or cut off: %w", cause) }

// check reads to the very end, since age authenticates a file piece by piece.
func (o *opened) check() error {
	found := map[string]bool{}
	err := eachFile(o.files, func(header *tar.Header, _ io.Reader) error {
		for _, pattern := range needed {
			if fits, _ := path.Match(pattern, header.Name); fits && header.Size > 0 {
				found[pattern] = true
			}
		}
		return nil
	})
	if err == nil {
		_, err = io.Copy(io.Discard, o.plain)
	}
	if err != nil {
		return damaged(err)
	}
	for _, pattern := range needed {
		if !found[pattern] {
			return fmt.Errorf("it lacks %s, so it is not a manager's folder", pattern)
		}
	}
	return nil
}

// extract writes the tar that restores the backup into an engine's swarm folder.
//
// It has only the certificates and raft. The other files describe the old machine, and without docker-state.json
// an engine that restarts halfway stays out of any swarm.
func (o *opened) extract(out io.Writer) error {
	files := tar.NewWriter(out)
	restored := map[string]bool{"certificates": true, "raft": true}
	err := eachFile(o.files, func(header *tar.Header, content io.Reader) error {
		name := strings.TrimPrefix(header.Name, "swarm/")
		if top, _, _ := strings.Cut(name, "/"); !restored[top] {
			return nil
		}
		return copyFile(files, name, header, content)
	})
	if err != nil {
		return err
	}
	return files.Close()
}
