package store

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	growthPrefix = "nodekeeper.scale."
	kindGrowth   = "scale"
	labelGrowth  = "nodekeeper.growth"
)

// Growths is the records of the scaled groups, as they were read.
type Growths struct {
	ByGroup map[string]fleet.Growth // by group id
	stored  map[string]fleet.Record
}

// ReadGrowths fails if any record is damaged: without its back-off and its machines on their way, a group could grow twice.
func ReadGrowths(ctx context.Context, records Records) (*Growths, error) {
	listed, err := records.Records(ctx, growthPrefix)
	if err != nil {
		return nil, err
	}
	growths := &Growths{ByGroup: map[string]fleet.Growth{}, stored: map[string]fleet.Record{}}
	for _, record := range listed {
		if err := checkFormat(&record, kindGrowth); err != nil {
			return nil, err
		}
		var growth fleet.Growth
		if err := json.Unmarshal([]byte(record.Labels[labelGrowth]), &growth); err != nil {
			return nil, damaged(&record, err)
		}
		groupID := record.Labels[fleet.LabelGroup]
		growths.ByGroup[groupID], growths.stored[groupID] = growth, record
	}
	return growths, nil
}

// Differs reports whether writing this would change a group's record.
func (g *Growths) Differs(groupID string, growth fleet.Growth) bool {
	return encodeGrowth(growth) != encodeGrowth(g.ByGroup[groupID])
}

// Write fails with fleet.ErrConflict if another copy has written the record since it was read. So only one of two grows a group.
func (g *Growths) Write(ctx context.Context, records Records, groupID string, growth fleet.Growth) (err error) {
	labels := map[string]string{fleet.LabelGroup: groupID, labelGrowth: encodeGrowth(growth)}
	hash := sha256.Sum256([]byte(groupID)) // an id is too long for a name, and has slashes
	name := fmt.Sprintf("%s%x", growthPrefix, hash[:8])
	if record, exists := g.stored[groupID]; exists {
		err = records.RelabelRecord(ctx, relabelled(record, labels))
	} else {
		_, err = records.CreateRecord(ctx, newRecord(name, kindGrowth, labels))
	}
	if raced(err) {
		return fmt.Errorf("config %s: %w", name, fleet.ErrConflict)
	}
	if err != nil {
		return err
	}
	// The engine does not say which version it gave the record. With the old one, the next write only meets a conflict.
	if written, found, _ := find(ctx, records, name); found && written.Labels[labelGrowth] == labels[labelGrowth] {
		g.stored[groupID] = written
	}
	g.ByGroup[groupID] = growth
	return nil
}

func encodeGrowth(growth fleet.Growth) string {
	text, _ := json.Marshal(growth) //nolint:errchkjson // only a year past 9999 fails, and that reads back as damaged
	return string(text)
}
