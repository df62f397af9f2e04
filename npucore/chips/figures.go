package chips

const (
	mib = 1 << 20
	gib = 1 << 30
)

// The figures are those of src/platform/platform_config in hicann/runtime at 681ef7610, but for the
// memory that users' logs give. docs/settings.md has the source of each.
var table = []Chip{
	{"Ascend910A", 102, Ascend910, 32 * gib, 32, 0, 32 * mib},
	{"Ascend910ProA", 101, Ascend910, 32 * gib, 32, 0, 32 * mib},
	{"Ascend910PremiumA", 100, Ascend910, 32 * gib, 32, 0, 32 * mib},
	{"Ascend910B", 104, Ascend910, 32 * gib, 30, 0, 32 * mib},
	{"Ascend910ProB", 103, Ascend910, 32 * gib, 30, 0, 32 * mib},
	{"Ascend310P1", 200, Ascend310P, 24e9, 10, 8, 16 * mib},
	{"Ascend310P2", 201, Ascend310P, 24e9, 8, 7, 16 * mib},
	{"Ascend310P3", 202, Ascend310P, 44280 * mib, 8, 7, 16 * mib},
	{"Ascend310P4", 203, Ascend310P, 24e9, 8, 7, 16 * mib},
	{"Ascend310P5", 204, Ascend310P, 24e9, 8, 7, 16 * mib},
	{"Ascend310P7", 205, Ascend310P, 24e9, 8, 7, 16 * mib},
	{"Ascend310B1", 240, Ascend310B, 32 * gib, 1, 1, 4 * mib},
	{"Ascend310B2", 241, Ascend310B, 12 * gib, 1, 1, 4 * mib},
	{"Ascend310B3", 242, Ascend310B, 12 * gib, 1, 1, 4 * mib},
	{"Ascend310B4", 243, Ascend310B, 12 * gib, 1, 1, 4 * mib},
	{"Ascend910B1", 220, A2, 62432 * mib, 24, 48, 192 * mib},
	{"Ascend910B2", 221, A2, 62432 * mib, 24, 48, 192 * mib},
	{"Ascend910B2C", 222, A2, 62432 * mib, 24, 48, 192 * mib},
	{"Ascend910B3", 223, A2, 62432 * mib, 20, 40, 192 * mib},
	{"Ascend910B4", 224, A2, 30208 * mib, 20, 40, 96 * mib},
	{"Ascend910B4-1", 225, A2, 62432 * mib, 20, 40, 168 * mib},
	{"Ascend910_9391", 250, A3, 62740 * mib, 24, 48, 192 * mib},
	{"Ascend910_9392", 251, A3, 62740 * mib, 24, 48, 192 * mib},
	{"Ascend910_9381", 252, A3, 62740 * mib, 24, 48, 192 * mib},
	{"Ascend910_9382", 253, A3, 62740 * mib, 24, 48, 192 * mib},
	{"Ascend910_9372", 254, A3, 62740 * mib, 20, 40, 192 * mib},
	{"Ascend910_9362", 255, A3, 62740 * mib, 20, 40, 168 * mib},
	{"Ascend910_9363", 256, A3, 32 * gib, 20, 40, 168 * mib},
	{a5Prefix, 260, A5, 96 * gib, 32, 64, 128 * mib},
}

// a5Variant follows a5Prefix in a name. Each cube core has two vector cores.
type a5Variant struct {
	suffix           string
	memoryGiB, l2MiB int64
	cubeCores        int
}

var a5Variants = []a5Variant{
	{"DT_950x", 24, 32, 8},
	{"DT_950y", 16, 32, 8},
	{"DT_9571", 144, 128, 28},
	{"DT_9572", 96, 128, 28},
	{"DT_9573", 126, 112, 28},
	{"DT_9574", 84, 112, 28},
	{"DT_9575", 96, 128, 28},
	{"DT_9576", 64, 128, 28},
	{"DT_9577", 84, 112, 28},
	{"DT_9578", 56, 112, 28},
	{"DT_9581", 144, 128, 32},
	{"DT_9581x", 144, 128, 32},
	{"DT_9582", 96, 128, 32},
	{"DT_9582x", 96, 128, 32},
	{"DT_9583", 126, 112, 32},
	{"DT_9584", 84, 112, 32},
	{"DT_9585", 96, 128, 32},
	{"DT_9586", 64, 128, 32},
	{"DT_9587", 84, 112, 32},
	{"DT_9588", 56, 112, 32},
	{"DT_9591", 144, 128, 36},
	{"DT_9592", 96, 128, 36},
	{"DT_9595", 96, 128, 36},
	{"DT_9596", 64, 128, 36},
	{"DT_95A1", 144, 128, 36},
	{"DT_95A2", 96, 128, 36},
	{"PR_950z", 24, 16, 4},
	{"PR_9579", 128, 128, 28},
	{"PR_957b", 112, 112, 28},
	{"PR_957bx", 112, 112, 28},
	{"PR_957c", 84, 112, 28},
	{"PR_957d", 96, 96, 28},
	{"PR_9589", 128, 128, 32},
	{"PR_958b", 112, 112, 32},
	{"PR_9599", 128, 128, 36},
}
