// Package text reads and prints lengths of time as people write them, and keeps text from nodes, clouds and users
// from being taken for anything but text.
package text
