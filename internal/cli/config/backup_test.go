package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestBackupSettingsThatCannotWorkAreRefused(t *testing.T) {
	const on = "backup: {store: /backups, key_file: /key}\nrecovery.auto: true\n"
	for content, why := range map[string]string{
		on + "join.secret: j\nmanagers.groups: [m]":                              "<nil>",
		"backup: {store: 's3://bucket/a/b', key_secret: key}":                    "<nil>",
		"backup: {store: 'https://a.blob.core.windows.net/c/p', key_file: /key}": "<nil>",
		on + "join.secret: j":                      "needs managers.groups",
		on + "managers.groups: [m]":                "needs join.secret",
		"recovery.auto: true":                      "needs backup.store",
		"backup.store: /backups":                   "needs a key",
		"backup: {store: backups, key_file: /key}": "absolute path",
		"backup: {store: 's3://', key_file: /key}": "s3://BUCKET/PREFIX",
		"backup: {store: 'https://a.blob.core.windows.net/c?sig=HUSH', key_file: /k}": "no query",
		"backup: {key_file: /key, key_secret: key}":                                   "keep one",
		"backup.key_secret: j\njoin.secret: j":                                        "every worker",
		"backup.key_secret: AGE-SECRET-KEY-1HUSH":                                     "not hold the key",
	} {
		if _, err := load(t, "settings.yaml", content); !strings.Contains(fmt.Sprint(err), why) || strings.Contains(fmt.Sprint(err), "HUSH") {
			t.Errorf("%q gives %v, want %q", content, err, why)
		}
	}
}
