package settings

import (
	"strconv"
	"strings"
)

const visibleDevices = "ASCEND_RT_VISIBLE_DEVICES"

// visibleCards follows the vendor's rules to the letter, so that a list which
// loses cards on Ascend loses them here. Unlike the vendor, it says so.
func (r *reader) visibleCards(installed int) []int {
	cards := []int{}
	text, set := r.environment[visibleDevices]
	if !set {
		for card := range installed {
			cards = append(cards, card)
		}
		return cards
	}
	if meant := strings.TrimSpace(text); meant == "" || meant == "-1" {
		return cards
	}
	ids, unread := leadingIDs(text)
	for _, id := range ids {
		card, err := strconv.Atoi(id)
		if err != nil || card >= installed {
			r.warn(visibleDevices, "gives %s: there is no card %.20s among the %d installed (TORCH_NPU_GO_DEVICES), and Ascend cuts the list there",
				devices(len(cards)), id, installed)
			return cards
		}
		if len(cards) > 0 && card <= cards[len(cards)-1] {
			r.warn(visibleDevices, "gives no devices, as on Ascend: the ids must ascend, with none repeated")
			return []int{}
		}
		cards = append(cards, card)
	}
	if strings.Trim(unread, ", \t\r\n") != "" {
		r.warn(visibleDevices, "gives %s: Ascend stops reading at %.40q. Write only ids with one comma between them, and no spaces, as in 0,1",
			devices(len(cards)), unread)
	}
	return cards
}

// leadingIDs reads up to the first empty id, or character that is no digit or comma.
func leadingIDs(text string) (ids []string, unread string) {
	for more := true; more; text, more = strings.CutPrefix(text, ",") {
		rest := strings.TrimLeft(text, "0123456789")
		if rest == text {
			break
		}
		ids, text = append(ids, text[:len(text)-len(rest)]), rest
	}
	return ids, text
}

func devices(count int) string {
	switch count {
	case 0:
		return "no devices"
	case 1:
		return "1 device"
	}
	return strconv.Itoa(count) + " devices"
}
