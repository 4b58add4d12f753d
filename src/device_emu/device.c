#include "device_emu/device.h"

#include "base/error.h"
#include "base/options.h"

static _Thread_local int chosen = DEVICE_UNSET;

int device_check(int device)
{
    int devices;

    TRY(options_read_devices(&devices));
    if (device < 0 || device >= devices)
        return error_set(LCAL_ERROR_NOT_FOUND,
                         "there is no device %d: they run from 0 to %d, and LCCL_DEVICES sets how "
                         "many there are",
                         device, devices - 1);
    return 0;
}

void device_choose(int device)
{
    chosen = device;
}

int device_chosen(void)
{
    return chosen;
}

int device_current(void)
{
    return chosen == DEVICE_UNSET ? 0 : chosen;
}
