//go:build e2e

package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/testing/lab"
)

type object = map[string]any

// noContext is the DevTools error for a page that has navigated away.
const noContext = -32000

// browser is one tab of Debian's Chromium, driven over the DevTools pipe.
type browser struct {
	t        *testing.T
	commands *os.File
	pipe     *os.File
	replies  *bufio.Reader
	serial   int
	session  string

	requests   []string // as "METHOD URL"
	complaints []string // exceptions, dialogs, and what the content security policy refused
}

func newBrowser(t *testing.T) *browser {
	t.Helper()
	theirIn, commands, inErr := os.Pipe()
	replies, theirOut, outErr := os.Pipe()
	home, homeErr := os.MkdirTemp("", "chromium") //nolint:usetesting // its helpers may still write there just after it has ended
	// No name resolves, so it can reach nothing but the test's own server. Its sandbox does not work as root.
	process := exec.CommandContext(t.Context(), "chromium", "--headless", "--remote-debugging-pipe", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
		"--disable-background-networking", "--disable-component-update", "--no-first-run", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+home, "about:blank")
	process.Env, process.ExtraFiles = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home}, []*os.File{theirIn, theirOut}
	process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	process.Cancel = func() error { return syscall.Kill(-process.Process.Pid, syscall.SIGKILL) }
	if err := errors.Join(inErr, outErr, homeErr, process.Start(), theirIn.Close(), theirOut.Close()); err != nil {
		t.Fatalf("start Debian's package chromium: %v", err)
	}
	t.Cleanup(func() { _ = errors.Join(process.Wait(), commands.Close(), replies.Close(), os.RemoveAll(home)) })
	b := &browser{t: t, commands: commands, pipe: replies, replies: bufio.NewReader(replies)}
	target := b.call("Target.createTarget", object{"url": "about:blank"})["targetId"]
	b.session, _ = b.call("Target.attachToTarget", object{"targetId": target, "flatten": true})["sessionId"].(string)
	for _, domain := range []string{"Page", "Runtime", "Log", "Network"} {
		b.call(domain+".enable", object{})
	}
	return b
}

// call sends one command, and notes the events that come before its answer.
func (b *browser) call(method string, params object) object {
	b.t.Helper()
	b.serial++
	command := object{"id": b.serial, "method": method, "params": params}
	if b.session != "" {
		command["sessionId"] = b.session
	}
	encoded, err := json.Marshal(command)
	if err == nil {
		_, err = b.commands.Write(append(encoded, 0))
	}
	for err = errors.Join(err, b.pipe.SetReadDeadline(time.Now().Add(lab.Patience))); err == nil; {
		var line string
		if line, err = b.replies.ReadString(0); err != nil {
			break
		}
		message := decode[struct {
			ID            int
			Method        string
			Result, Error object
			Params        struct{ Request struct{ Method, URL string } }
		}](b.t, strings.TrimSuffix(line, "\x00"))
		switch message.Method {
		case "Network.requestWillBeSent":
			b.requests = append(b.requests, message.Params.Request.Method+" "+message.Params.Request.URL)
		case "Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening":
			b.complaints = append(b.complaints, line)
		}
		// A page that is being left gives no value, and whoever waits for one asks the next.
		wasLeft := method == "Runtime.evaluate" && message.Error["code"] == float64(noContext)
		if message.ID == b.serial && message.Error != nil && !wasLeft {
			b.t.Fatalf("%s: %v", method, message.Error)
		} else if message.ID == b.serial {
			return message.Result
		}
	}
	b.t.Fatalf("%s: %v", method, err)
	return nil
}

func (b *browser) open(address string) {
	b.call("Page.navigate", object{"url": "http://" + address + "/"})
}

// value evaluates JavaScript in the page. One that throws gives nil.
func (b *browser) value(expression string) any {
	b.t.Helper()
	result, _ := b.call("Runtime.evaluate", object{"expression": expression, "returnByValue": true})["result"].(object)
	return result["value"]
}

func (b *browser) await(condition string) {
	b.t.Helper()
	for deadline := time.Now().Add(lab.Patience); b.value(condition) != true; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("waited in vain for %s; the page says:\n%.3000v\n%v", condition, b.value("document.body.innerText"), b.complaints)
		}
	}
}

func (b *browser) awaitText(id, text string) {
	b.t.Helper()
	quoted, _ := json.Marshal(text) //nolint:errchkjson // it is a string
	b.await("document.getElementById('" + id + "').innerText.includes(" + string(quoted) + ")")
}

func (b *browser) press(key string) {
	event := object{"type": "keyDown", "key": key, "windowsVirtualKeyCode": map[string]int{"Tab": 9, "Enter": 13, "Escape": 27}[key]}
	if key == "Enter" {
		event["text"] = "\r"
	}
	b.call("Input.dispatchKeyEvent", event)
	b.call("Input.dispatchKeyEvent", object{"type": "keyUp", "key": key})
}

func (b *browser) resize(width, height int, scheme string) {
	b.call("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "screenWidth": width, "screenHeight": height, "deviceScaleFactor": 1, "mobile": width < 500})
	b.call("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}})
}

// screenshot saves what the window shows, if NK_SCREENSHOTS names a folder.
func (b *browser) screenshot(name string) {
	b.t.Helper()
	if folder := os.Getenv("NK_SCREENSHOTS"); folder != "" {
		data, _ := b.call("Page.captureScreenshot", object{})["data"].(string)
		if err := os.WriteFile(filepath.Join(folder, name+".png"), *decode[[]byte](b.t, `"`+data+`"`), 0o600); err != nil {
			b.t.Fatal(err)
		}
	}
}
