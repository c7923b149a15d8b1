package config

import (
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/providers/azure"
)

// Backup says where backups are kept, and how often they are taken.
type Backup struct {
	Store              string // empty turns them off
	KeyFile, KeySecret string
	Interval, Keep     time.Duration
}

// InS3 reports whether the store is a bucket.
func (b *Backup) InS3() bool { return strings.HasPrefix(b.Store, "s3://") }

// InBlobStorage reports whether the store is a container. One that is in neither is a folder.
func (b *Backup) InBlobStorage() bool { return strings.HasPrefix(b.Store, "https://") }

// Recovery says whether the agents recover the swarm by themselves.
type Recovery struct {
	Auto  bool
	After time.Duration
}

func storeName(value string) (_ string, err error) {
	switch store := (Backup{Store: value}); {
	case store.InS3():
		_, _, err = aws.SplitBucketURL(value)
	case store.InBlobStorage():
		_, _, err = azure.SplitContainerURL(value)
	case value != "" && !filepath.IsAbs(value):
		// The service, the agent and an operator each start in another folder.
		err = errors.New("write s3://BUCKET/PREFIX, https://ACCOUNT.blob.core.windows.net/CONTAINER/PREFIX, or the absolute path of a folder")
	}
	return value, err
}

// notAKey keeps a key that was pasted in place of its name out of later messages and requests.
func notAKey(parse func(string) (string, error)) func(string) (string, error) {
	return func(value string) (string, error) {
		if strings.Contains(strings.ToUpper(value), "AGE-SECRET-KEY-") {
			return "", errors.New("it must say where the key is kept, and not hold the key itself")
		}
		return parse(value)
	}
}

func (s *Settings) checkBackup() error {
	switch b := &s.Backup; {
	case b.KeyFile != "" && b.KeySecret != "":
		return errors.New("backup.key_file and backup.key_secret are both set; keep one")
	case b.Store != "" && b.KeyFile == "" && b.KeySecret == "":
		return errors.New("backup.store needs a key, since a backup holds every secret of the swarm; set backup.key_file or backup.key_secret")
	case b.KeySecret != "" && b.KeySecret == s.Join.Secret:
		return errors.New("backup.key_secret must not be join.secret, which every worker can read")
	case !s.Recovery.Auto:
		return nil
	case b.Store == "":
		return errors.New("recovery.auto needs backup.store")
	case s.Join.Secret == "":
		return errors.New("recovery.auto needs join.secret")
	case len(s.Policy.ManagerGroups) == 0:
		return errors.New("recovery.auto needs managers.groups")
	default:
		return nil
	}
}
