/* The runtime's life and its devices. */
#include "api/acl_call.h"
#include "base/options.h"
#include "device_emu/device.h"

/* Nothing needs setting up, and a real device's configuration means nothing here. */
aclError aclInit(const char *configPath)
{
    int devices;

    (void)configPath;
    return acl_code(options_read_devices(&devices));
}

aclError aclFinalize(void)
{
    return aclrtResetDevice(device_current());
}

aclError aclrtSetDevice(int32_t device)
{
    TRY(acl_code(device_check(device)));
    device_choose(device);
    return ACL_SUCCESS;
}

/* Memory and streams stay valid: other threads may be using the device. */
aclError aclrtResetDevice(int32_t device)
{
    TRY(acl_code(device_check(device)));

    int code = stream_synchronize_device(device);
    if (device == device_chosen())
        device_choose(DEVICE_UNSET);
    return acl_code(code);
}

aclError aclrtGetDevice(int32_t *device)
{
    ACL_REQUIRE(device);
    *device = device_current();
    return ACL_SUCCESS;
}

aclError aclrtGetDeviceCount(uint32_t *count)
{
    int devices;

    ACL_REQUIRE(count);
    TRY(acl_code(options_read_devices(&devices)));
    *count = devices;
    return ACL_SUCCESS;
}

aclError aclrtSynchronizeDevice(void)
{
    return acl_code(stream_synchronize_device(device_current()));
}
