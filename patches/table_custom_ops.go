package patches

import "slices"

func customOps() []Entry {
	const lent = "A kernel that the user's code registers for CUDA serves the NPU, unless that has its own."
	registration := []Entry{
		{
			Target: "torch._C:_dispatch_key_for_device", Action: Wrap, Source: "._kernels:key_for_device",
			Versions: since("2.4"), Reason: lent,
		},
		{Target: "torch.library:Library.impl", Action: Wrap, Source: "._kernels:impl", Versions: since("2.4"), Reason: lent},
	}
	return slices.Concat(registration, each("library _library.custom_ops", Entry{
		Target: "torch.*:_cast", Action: Translate, Arguments: map[string]Kind{"device_type": DeviceType},
		Versions: since("2.7"), Reason: "`register_autocast` casts only the inputs on the device that it was given.",
	}))
}
