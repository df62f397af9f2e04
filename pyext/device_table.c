#include "abi/device.h"
#include "internal.h"

const npu_device_api npu_go_device_api = {0};
