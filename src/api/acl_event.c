/* The runtime's event calls. */
#include "api/acl_call.h"
#include "base/clock.h"
#include "device_emu/event.h"

aclError aclrtCreateEvent(aclrtEvent *event)
{
    ACL_REQUIRE(event);
    *event = NULL;
    return acl_code(event_create(event));
}

aclError aclrtDestroyEvent(aclrtEvent event)
{
    return acl_code(event_destroy(event));
}

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream)
{
    struct stream *found;

    TRY(acl_find_stream(stream, &found));
    return acl_code(event_record(event, found));
}

aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event)
{
    struct stream *found;

    TRY(acl_find_stream(stream, &found));
    return acl_code(event_hold_stream(event, found));
}

aclError aclrtSynchronizeEvent(aclrtEvent event)
{
    return acl_code(event_synchronize(event));
}

aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus *status)
{
    bool complete = false;

    ACL_REQUIRE(status);

    int code = event_query(event, &complete);
    *status = complete ? ACL_EVENT_RECORDED_STATUS_COMPLETE : ACL_EVENT_RECORDED_STATUS_NOT_READY;
    return acl_code(code);
}

aclError aclrtEventElapsedTime(float *ms, aclrtEvent start, aclrtEvent end)
{
    int64_t start_time;
    int64_t end_time;

    ACL_REQUIRE(ms);
    TRY(acl_code(event_time(start, &start_time)));
    TRY(acl_code(event_time(end, &end_time)));
    *ms = (float)((double)(end_time - start_time) / MILLISECOND);
    return ACL_SUCCESS;
}
