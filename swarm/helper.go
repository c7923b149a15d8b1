package swarm

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/network"
)

// A helper is a container that is never started, made from an empty image of its own. So it needs no registry.
const (
	helperImage = "nodekeeper-helper"
	labelHelper = "nodekeeper.helper"
	// helperLife is for how long a helper may be in use. An older one was left by a crash.
	helperLife = 10 * time.Minute

	// markName is the helper that outlasts a crash on purpose: it says that a recovery is unfinished.
	markName  = "nodekeeper-recovery"
	labelMark = "nodekeeper.recovery"
)

type helper struct{ id, image string }

func (c *Client) createHelper(ctx context.Context, name string, labels map[string]string, mounts ...mount.Mount) (helper, error) {
	h := helper{image: helperImage + ":" + strings.ToLower(rand.Text())}
	err := c.call(ctx, "create a helper container", func(ctx context.Context) error {
		emptyTar := bytes.NewReader(make([]byte, 1024))
		progress, err := c.docker.ImageImport(ctx, image.ImportSource{Source: emptyTar, SourceName: "-"}, h.image, image.ImportOptions{})
		if err != nil {
			return err
		}
		defer progress.Close()
		if _, err := io.Copy(io.Discard, progress); err != nil {
			return err
		}
		config := &container.Config{Image: h.image, Cmd: []string{"never-started"}, Labels: labels}
		created, err := c.docker.ContainerCreate(ctx, config, &container.HostConfig{Mounts: mounts, NetworkMode: network.NetworkNone}, nil, nil, name)
		h.id = created.ID
		return err
	})
	if err != nil {
		_ = c.removeHelper(ctx, h) // RemoveLeftovers takes what this cannot
	}
	return h, err
}

// removeHelper also works once the context has ended, so that Ctrl-C leaves nothing behind.
func (c *Client) removeHelper(ctx context.Context, h helper) error {
	return c.call(context.WithoutCancel(ctx), "remove a helper container", func(ctx context.Context) error {
		if h.id != "" {
			if err := c.docker.ContainerRemove(ctx, h.id, container.RemoveOptions{}); err != nil && !errdefs.IsNotFound(err) {
				return err
			}
		}
		if _, err := c.docker.ImageRemove(ctx, h.image, image.RemoveOptions{}); err != nil && !errdefs.IsNotFound(err) {
			return err
		}
		return nil
	})
}

func (c *Client) containersLabelled(ctx context.Context, label string) (found []container.Summary, err error) {
	err = c.call(ctx, "list the helper containers", func(ctx context.Context) error {
		listed, err := c.docker.ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("label", label))})
		for i := range listed {
			if listed[i].Labels[label] != "" {
				found = append(found, listed[i])
			}
		}
		return err
	})
	return found, err
}

// RemoveLeftovers removes the helper containers and images that a crash has left on this engine.
func (c *Client) RemoveLeftovers(ctx context.Context) error {
	isOld := func(created int64) bool { return time.Since(time.Unix(created, 0)) > helperLife }
	helpers, err := c.containersLabelled(ctx, labelHelper)
	for i := range helpers {
		if isOld(helpers[i].Created) {
			err = errors.Join(err, c.removeHelper(ctx, helper{helpers[i].ID, helpers[i].Image}))
		}
	}
	if err != nil {
		return err
	}
	return c.call(ctx, "remove the helper images", func(ctx context.Context) error {
		images, err := c.docker.ImageList(ctx, image.ListOptions{Filters: filters.NewArgs(filters.Arg("reference", helperImage))})
		for i := range images {
			if !isOld(images[i].Created) {
				continue
			}
			_, removeErr := c.docker.ImageRemove(ctx, images[i].ID, image.RemoveOptions{})
			if inUse := errdefs.IsConflict(removeErr); !inUse { // as the image of the recovery's mark is
				err = errors.Join(err, removeErr)
			}
		}
		return err
	})
}

// MarkRecovery leaves a note on this engine, which outlasts a reboot and can be read with no leader.
// It gives fleet.ErrExists if there is one already.
func (c *Client) MarkRecovery(ctx context.Context, note string) error {
	_, err := c.createHelper(ctx, markName, map[string]string{labelMark: note})
	return err
}

// RecoveryMark gives that note, or "".
func (c *Client) RecoveryMark(ctx context.Context) (string, error) {
	marks, err := c.containersLabelled(ctx, labelMark)
	if len(marks) == 0 {
		return "", err
	}
	return marks[0].Labels[labelMark], err
}

// UnmarkRecovery removes the note.
func (c *Client) UnmarkRecovery(ctx context.Context) error {
	marks, err := c.containersLabelled(ctx, labelMark)
	for i := range marks {
		err = errors.Join(err, c.removeHelper(ctx, helper{marks[i].ID, marks[i].Image}))
	}
	return err
}
