package swarm

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Paths in the swarm's folder, and where a helper has that folder.
const (
	mountPoint   = "/swarm"
	certificates = "certificates"
	nodeCert     = certificates + "/swarm-node.crt"
	nodeKey      = certificates + "/swarm-node.key"
	rootCert     = certificates + "/swarm-root-ca.crt"
	raftLog      = "raft/wal-v3-encrypted"
	snapshots    = "raft/snap-v3-encrypted"
)

// folder is the engine's swarm folder, reached through the archive calls of a helper that has it mounted.
type folder struct {
	*Client
	helper string
}

func (c *Client) withFolder(ctx context.Context, readOnly bool, work func(context.Context, folder) error) error {
	ctx, cancel := context.WithTimeout(ctx, helperLife/2)
	defer cancel()
	root, err := c.findDataRoot(ctx)
	if err != nil {
		return err
	}
	bind := mount.Mount{Type: mount.TypeBind, Source: path.Join(root, "swarm"), Target: mountPoint, ReadOnly: readOnly}
	h, err := c.createHelper(ctx, "", map[string]string{labelHelper: "true"}, bind)
	if err != nil {
		return err
	}
	defer c.removeHelper(ctx, h) //nolint:errcheck // the work stands, and RemoveLeftovers tries again
	return work(ctx, folder{c, h.id})
}

// findDataRoot asks only once, since a manager with no leader takes 20 s to answer.
func (c *Client) findDataRoot(ctx context.Context) (root string, err error) {
	if known := c.dataRoot.Load(); known != nil {
		return *known, nil
	}
	err = c.call(ctx, "ask the engine for its folder", func(ctx context.Context) error {
		info, err := c.docker.Info(ctx)
		if root = info.DockerRootDir; err == nil {
			c.dataRoot.Store(&root)
		}
		return err
	})
	return root, err
}

// changed gives the time of a path's last change, or zero if there is no such path.
func (f folder) changed(ctx context.Context, name string) (at time.Time, err error) {
	err = f.call(ctx, "look at the swarm's "+name, func(ctx context.Context) error {
		stat, err := f.docker.ContainerStatPath(ctx, f.helper, path.Join(mountPoint, name))
		at = stat.Mtime
		return err
	})
	if errors.Is(err, fleet.ErrNotFound) {
		return time.Time{}, f.checkHelper(ctx)
	}
	return at, err
}

// checkHelper keeps a helper that was pruned from making a manager's folder look empty: the engine answers 404 for both.
func (f folder) checkHelper(ctx context.Context) error {
	return f.call(ctx, "find the helper container", func(ctx context.Context) error {
		_, err := f.docker.ContainerInspect(ctx, f.helper)
		return err
	})
}

// readFile gives nil if there is no such file.
func (f folder) readFile(ctx context.Context, name string) (data []byte, err error) {
	err = f.call(ctx, "read the swarm's "+name, func(ctx context.Context) error {
		archive, _, err := f.docker.CopyFromContainer(ctx, f.helper, path.Join(mountPoint, name))
		if err != nil {
			return err
		}
		defer archive.Close()
		files := tar.NewReader(archive)
		if _, err := files.Next(); err != nil {
			return err
		}
		data, err = io.ReadAll(files)
		return err
	})
	if errors.Is(err, fleet.ErrNotFound) {
		return nil, f.checkHelper(ctx)
	}
	return data, err
}

func (f folder) describe(ctx context.Context) (described fleet.SwarmFolder, err error) {
	logChanged, logErr := f.changed(ctx, raftLog)
	cert, certErr := f.readFile(ctx, nodeCert)
	key, keyErr := f.readFile(ctx, nodeKey)
	if err := errors.Join(logErr, certErr, keyErr); err != nil {
		return described, err
	}
	described.HasRaft = !logChanged.IsZero()
	if block, _ := pem.Decode(key); block != nil {
		described.Autolock = strings.Contains(block.Type+block.Headers["Proc-Type"], "ENCRYPTED")
	}
	block, _ := pem.Decode(cert)
	if block == nil {
		return described, nil
	}
	parsed, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return described, fmt.Errorf("read the swarm's %s: %w", nodeCert, err)
	}
	described.ClusterID = strings.Join(parsed.Subject.Organization, "")
	described.NodeID = parsed.Subject.CommonName
	return described, nil
}

// stamp changes whenever the engine starts a new log file, writes a snapshot or renews its key: each adds or renames a file.
func (f folder) stamp(ctx context.Context) (stamp string, err error) {
	for _, name := range []string{certificates, raftLog, snapshots} {
		at, err := f.changed(ctx, name)
		if err != nil {
			return "", err
		}
		stamp += at.String()
	}
	return stamp, nil
}

// DescribeFolder says what the engine's swarm folder holds.
func (c *Client) DescribeFolder(ctx context.Context) (described fleet.SwarmFolder, err error) {
	err = c.withFolder(ctx, true, func(ctx context.Context, f folder) (err error) {
		described, err = f.describe(ctx)
		return err
	})
	return described, err
}

// CopyFolder streams the swarm's folder as a tar whose names start with "swarm/". It stops nothing.
// If the engine rotated its files meanwhile, they may not fit together, and the error is fleet.ErrConflict.
func (c *Client) CopyFolder(ctx context.Context, read func(fleet.SwarmFolder, io.Reader) error) error {
	return c.withFolder(ctx, true, func(ctx context.Context, f folder) error {
		before, err := f.stamp(ctx)
		if err != nil {
			return err
		}
		described, err := f.describe(ctx)
		if err != nil {
			return err
		}
		archive, _, err := c.docker.CopyFromContainer(ctx, f.helper, mountPoint)
		if err != nil {
			return fmt.Errorf("copy the swarm's folder: %w", c.explain(err))
		}
		readErr := read(described, archive)
		_ = archive.Close()
		after, err := f.stamp(ctx)
		if err == nil && after != before {
			return fmt.Errorf("copy the swarm's folder: %w", fleet.ErrConflict)
		}
		return errors.Join(readErr, err)
	})
}

// WriteFolder extracts a tar into the swarm's folder. A file in it replaces a whole folder of the same name.
func (c *Client) WriteFolder(ctx context.Context, archive io.Reader) error {
	return c.withFolder(ctx, false, func(ctx context.Context, f folder) error {
		err := c.docker.CopyToContainer(ctx, f.helper, mountPoint, archive, container.CopyToContainerOptions{AllowOverwriteDirWithFile: true})
		if err != nil {
			return fmt.Errorf("write the swarm's folder: %w", c.explain(err))
		}
		return nil
	})
}

// ClearFolder deletes the certificates and the raft data in the swarm's folder.
// Docker's API cannot delete a path, so an empty file takes each folder's place, and then an empty folder takes that file's.
func (c *Client) ClearFolder(ctx context.Context) error {
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	for _, name := range []string{path.Dir(raftLog), certificates} {
		fileErr := files.WriteHeader(&tar.Header{Name: name, Mode: 0o600})
		folderErr := files.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o700})
		if err := errors.Join(fileErr, folderErr); err != nil {
			return err
		}
	}
	if err := files.Close(); err != nil {
		return err
	}
	return c.WriteFolder(ctx, &archive)
}
