package saved

import (
	"net/netip"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func surveyObject(s *fleet.Survey) object {
	return object{
		"groups":     list(&s.Groups, groupObject, "id"),
		"others":     list(&s.Others, machineObject, "id"),
		"sought":     keyed(&s.Sought, machineObject, asText),
		"holders":    keyed(&s.Holders, holderObject, netip.ParseAddr),
		"oneProject": &s.OneProject,
		"outdated":   &s.Outdated,
	}
}

func groupObject(g *fleet.Group) object {
	return object{
		"id":                    &g.ID,
		"name":                  &g.Name,
		"provider":              &g.Provider,
		"desired":               &g.Desired,
		"minimum":               &g.Minimum,
		"machines":              list(&g.Instances, machineObject, "id"),
		"overprovisions":        &g.Overprovisions,
		"recordsCauses":         &g.RecordsCauses,
		"nameIgnoresCase":       &g.NameIgnoresCase,
		"labels":                &g.Labels,
		"noDelete":              &g.NoDelete,
		"noRepair":              &g.NoRepair,
		"rebalancesZones":       &g.RebalancesZones,
		"upgrades":              optional(&g.Upgrades, upgradesObject),
		"hostnames":             values(&g.Hostnames),
		"hostnamesAreCloudWide": &g.HostnamesAreCloudWide,
		"usualClaim":            &g.UsualClaim,
		"subnets":               values(&g.Subnets),
		"networkError":          message(&g.NetworkErr),
		"lag":                   &g.Lag,
		"givesNotice":           &g.GivesNotice,
		"spot":                  &g.Spot,
		"minPoll":               &g.MinPoll,
		"hookTimeout":           &g.HookTimeout,
		"warning":               &g.Warning,
		"readBegan":             &g.ReadBegan,
		"readAt":                &g.ReadAt,
		"readingFor":            &g.ReadingFor,
		"error":                 message(&g.Err),
		"missing":               &g.Missing,
		"retryIn":               &g.RetryIn,
	}
}

func upgradesObject(u *fleet.Upgrades) object {
	return object{"batchPercent": &u.BatchPercent, "pause": &u.Pause, "surges": &u.Surges}
}

var machineStates = []spelling[fleet.MachineState]{
	{fleet.CannotTell, "cannot tell"},
	{fleet.Present, "present"},
	{fleet.Running, "running"},
	{fleet.Starting, "starting"},
	{fleet.Stopped, "stopped"},
	{fleet.Terminating, "terminating"},
	{fleet.Gone, "gone"},
}

func machineObject(m *fleet.Instance) object {
	return object{
		"id":           &m.ID,
		"name":         &m.Name,
		"ref":          &m.Ref,
		"group":        &m.Group,
		"hostnames":    values(&m.Hostnames),
		"addresses":    values(&m.Addresses),
		"state":        oneOf(&m.State, machineStates),
		"created":      &m.Created,
		"started":      &m.Started,
		"mayBootUntil": &m.MayBootUntil,
		"seen":         &m.Seen,
		"provisioned":  &m.Provisioned,
		"reserve":      &m.Reserve,
		"awaitsHook":   &m.AwaitsHook,
		"hookToCome":   &m.HookToCome,
		"failed":       &m.Failed,
		"weight":       &m.Weight,
		"zone":         &m.Zone,
		"size":         &m.Size,
		"pooled":       &m.Pooled,
		"spot":         &m.Spot,
		"notice":       &m.Notice,
		"deleteWaits":  &m.DeleteWaits,
		"protected":    &m.Protected,
		"notFound":     &m.NotFound,
		"causeKnown":   &m.Cause.Known,
		"replacement":  &m.Cause.Replacement,
	}
}

var holderKinds = []spelling[fleet.HolderKind]{
	{fleet.HolderUnknown, "cannot tell"},
	{fleet.HeldByMachine, "machine"},
	{fleet.HeldByOther, "other"},
	{fleet.HeldByNothing, "nothing"},
}

func holderObject(h *fleet.Holder) object {
	return object{"kind": oneOf(&h.Kind, holderKinds), "machine": machineObject(&h.Machine), "detail": &h.Detail}
}
