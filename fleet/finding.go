package fleet

// Match says how a node is tied to a machine. Later values are stronger.
type Match int

// The matches. From ByAddress on, the node is on the machine.
const (
	NoMatch       Match = iota
	Presumed            // it is on no machine, and is named like a group's members or claimed
	Possible            // it may be on the machine, which is enough to keep it and for nothing else
	ByAddress           // its address and the time of its joining agree
	ByName              // its name agrees, and so does its address or that time
	ByEngineLabel       // its engine carries the machine's id
	ByAdoption          // its labels do
)

func (m Match) String() string {
	return [...]string{"none", "presumed", "possible", "address", "hostname", "engine label", "adoption"}[m]
}

// Finding is what the clouds' answers say of one node.
type Finding struct {
	Match    Match
	Groups   []string // the groups that it is, or may be, from; none if its machine is in no configured group
	Machine  Instance // only State is set where no machine is identified
	Evidence string   // a sentence that an operator can check
	// HasLookalike says that another machine, which is not gone yet, has the node's name or address. It may have the node's disk.
	HasLookalike bool
}

// MayComeBack reports whether some machine could still run a Down node, if only until its hook is answered.
func (f *Finding) MayComeBack() bool {
	ownMayRun := f.Machine.State.Exists() || f.Machine.AwaitsHook
	return ownMayRun || f.Match == Presumed || f.HasLookalike
}

// OnMachine reports whether the node is known to be on Machine, or to have been.
func (f *Finding) OnMachine() bool { return f.Match >= ByAddress }
