package store

import (
	"context"
	"errors"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// PromotionName is the name of the config object that records the last promotion.
const PromotionName = "nodekeeper.promotion"

const (
	kindPromotion = "promotion"
	labelNode     = "nodekeeper.node"
	labelHostname = "nodekeeper.hostname"
)

// Promotion is the stored record of a promotion.
type Promotion struct {
	fleet.Promotion
	id string
}

// ReadPromotion gives the record, or nil if there is none.
func ReadPromotion(ctx context.Context, records Records) (*Promotion, error) {
	record, found, err := find(ctx, records, PromotionName)
	if !found {
		return nil, err
	}
	if err := checkFormat(&record, kindPromotion); err != nil {
		return nil, err
	}
	promotion := &Promotion{fleet.Promotion{Node: record.Labels[labelNode], Hostname: record.Labels[labelHostname]}, record.ID}
	if promotion.Started, err = time.Parse(time.RFC3339, record.Labels[labelSince]); err != nil {
		return nil, damaged(&record, err)
	}
	if promotion.Node == "" {
		return nil, damaged(&record, errors.New("it names no node"))
	}
	return promotion, nil
}

// RecordPromotion fails with fleet.ErrExists while another promotion is on record.
func RecordPromotion(ctx context.Context, records Records, promotion fleet.Promotion) (*Promotion, error) {
	id, err := records.CreateRecord(ctx, newRecord(PromotionName, kindPromotion, map[string]string{
		labelNode: promotion.Node, labelHostname: promotion.Hostname, labelSince: formatTime(promotion.Started),
	}))
	return &Promotion{promotion, id}, err
}

// Forget deletes this very record, and never a newer one.
func (p *Promotion) Forget(ctx context.Context, records Records) error {
	return deleteByID(ctx, records, p.id)
}
