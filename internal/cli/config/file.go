package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const largestFile = 1 << 20

// readFile gives a viper that has read the settings file, and the file's path. Only the default file may be absent.
func readFile(flags *pflag.FlagSet, all []key) (*viper.Viper, string, error) {
	named, _ := flags.GetString(flagConfig) // a command without the flag has the other ways
	if named == "" && flags.Changed(flagConfig) {
		return nil, "", errors.New("--config is empty; name a file")
	}
	named = cmp.Or(named, os.Getenv(envConfig))
	path := cmp.Or(named, defaultFile)
	data, err := readText(path)
	if named == "" && errors.Is(err, fs.ErrNotExist) {
		return viper.New(), "", nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, "", fmt.Errorf("settings file %s: %w", path, err)
	}
	layers := viper.NewWithOptions(viper.WithDecoderRegistry(&decoder{path: path, keys: all}))
	layers.SetConfigType(formatOf(path))
	if err := layers.ReadConfig(bytes.NewReader(data)); err != nil {
		return nil, "", fmt.Errorf("settings file %s: %w", path, cmp.Or(errors.Unwrap(err), err))
	}
	return layers, path, nil
}

func formatOf(path string) string {
	if ending := strings.ToLower(filepath.Ext(path)); ending == ".json" || ending == ".toml" {
		return ending[1:]
	}
	return "yaml"
}

// readText reads a file in any encoding that an editor marks, as UTF-8.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path) //nolint:gosec // the operator names the file
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, largestFile+1))
	if err != nil {
		return nil, err
	}
	if len(data) > largestFile {
		return nil, errors.New("it is larger than 1 MiB")
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	if err != nil || !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("it is not UTF-8 text; save it as UTF-8")
	}
	// A no-break space, pasted from a web page, looks like a space and would become part of a name.
	return bytes.ReplaceAll(data, []byte("\u00a0"), []byte(" ")), nil
}
