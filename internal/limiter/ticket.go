package limiter

import (
	"encoding/base64"
	"encoding/binary"
	"slices"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/store"
)

// Ticket is what one stage hands the later ones through Envoy, so that any replica can take any call.
type Ticket struct {
	domain  string
	entries descriptors.Entries
	// headers are the entries that may hold a credential. They are never encoded.
	headers  descriptors.Entries
	handover *descriptors.Handover
	cost     int64
	lease    store.Lease
	// The rest is what the limit stage found, for the body stage to complete.
	quota  Quota
	usage  bool
	result Result
}

const (
	// ticketVersion lets replicas of two releases tell that they do not understand each other.
	ticketVersion = 1
	// handoverKey is no entry's name, since those have no dot.
	handoverKey = "ticket.handover"
)

func ticketOf(d *Decision) *Ticket {
	return &Ticket{
		domain: d.Domain, entries: d.Policy.Carried(&d.Plan), headers: d.Policy.HeaderEntries(&d.Plan),
		handover: d.Plan.Handover(), cost: d.Plan.Cost, lease: d.lease,
		quota: d.Quota, usage: d.Plan.Usage, result: d.Result(),
	}
}

func (t *Ticket) request(stage descriptors.Stage, more descriptors.Entries) *descriptors.Request {
	entries := slices.Concat(t.entries, t.headers, more)
	descriptor := descriptors.Descriptor{Entries: entries, Cost: t.cost, CostStated: true}
	return &descriptors.Request{
		Domain: t.domain, Stage: stage, Handover: t.handover, Descriptors: []descriptors.Descriptor{descriptor},
	}
}

// ticketHead is the part of fixed size. Strings follow it, each after its length.
type ticketHead struct {
	Version, Result                 uint8
	Usage                           bool
	Cost, Limit, Remaining, ResetAt int64
	Lease                           store.Lease
}

// encode gives ASCII whatever bytes the entries hold, since Envoy's metadata must be valid UTF-8.
func (t *Ticket) encode(counts store.Store) string {
	text, _ := binary.Append(make([]byte, 0, 256), binary.BigEndian, ticketHead{ // It fails only for types of no fixed size.
		ticketVersion, uint8(slices.Index(Results, t.result)), t.usage,
		t.cost, t.quota.Limit, t.quota.Remaining, t.quota.ResetAt.UnixMicro(), t.lease,
	})
	pairs := append(descriptors.Entries{{Key: t.domain, Value: t.quota.Name}}, t.entries...)
	if t.handover != nil {
		pairs = append(pairs, descriptors.Entry{Key: handoverKey, Value: encodeHandover(t.handover, counts)})
	}
	for _, e := range pairs {
		text = append(binary.AppendUvarint(text, uint64(len(e.Key))), e.Key...)
		text = append(binary.AppendUvarint(text, uint64(len(e.Value))), e.Value...)
	}
	return base64.RawURLEncoding.EncodeToString(text)
}

// decodeTicket returns nil for a text that is no ticket.
func decodeTicket(encoded string) *Ticket {
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil {
		return nil
	}
	var head ticketHead
	at, err := binary.Decode(text, binary.BigEndian, &head)
	if err != nil || head.Version != ticketVersion || int(head.Result) >= len(Results) || head.Cost < 0 || head.Cost > store.MaxAmount+1 {
		return nil
	}
	var parts []string
	for text = text[at:]; len(text) > 0; {
		length, n := binary.Uvarint(text)
		if n <= 0 || length > uint64(len(text)-n) {
			return nil
		}
		parts, text = append(parts, string(text[n:][:length])), text[n:][length:]
	}
	if len(parts) < 2 || len(parts)%2 != 0 {
		return nil
	}
	t := &Ticket{
		domain: parts[0], cost: head.Cost, lease: head.Lease,
		quota: Quota{parts[1], head.Limit, head.Remaining, time.UnixMicro(head.ResetAt)},
		usage: head.Usage, result: Results[head.Result],
	}
	for i := 2; i < len(parts); i += 2 {
		if parts[i] != handoverKey {
			t.entries = append(t.entries, descriptors.Entry{Key: parts[i], Value: parts[i+1]})
			continue
		}
		t.handover = decodeHandover(parts[i+1], t.domain)
		if t.handover == nil {
			return nil
		}
	}
	return t
}
