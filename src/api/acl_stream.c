/* The runtime's stream calls. */
#include "api/acl_call.h"
#include "base/clock.h"

aclError aclrtCreateStream(aclrtStream *stream)
{
    ACL_REQUIRE(stream);
    *stream = NULL;
    return acl_code(stream_create(stream));
}

aclError aclrtDestroyStream(aclrtStream stream)
{
    ACL_REQUIRE(stream);
    return acl_code(stream_destroy(stream));
}

static aclError synchronize(aclrtStream stream, int64_t deadline)
{
    struct stream *found;

    TRY(acl_find_stream(stream, &found));
    return acl_code(found ? stream_synchronize(found, deadline)
                          : stream_synchronize_null(deadline));
}

aclError aclrtSynchronizeStream(aclrtStream stream)
{
    return synchronize(stream, NEVER);
}

aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t ms)
{
    if (ms < -1)
        return error_set(ACL_ERROR_INVALID_PARAM,
                         "the timeout is %d ms; pass 0 or more, or -1 for no limit", ms);
    return synchronize(stream, ms == -1 ? NEVER : clock_now() + ms * MILLISECOND);
}

aclError aclrtStreamQuery(aclrtStream stream, aclrtStreamStatus *status)
{
    struct stream *found;
    bool complete;

    ACL_REQUIRE(status);
    TRY(acl_find_stream(stream, &found));

    int code = stream_query(found, &complete);
    *status = complete ? ACL_STREAM_STATUS_COMPLETE : ACL_STREAM_STATUS_NOT_READY;
    return acl_code(code);
}

aclError aclrtLaunchHostFunc(aclrtStream stream, void (*function)(void *), void *argument)
{
    struct stream *found;

    ACL_REQUIRE(function);
    TRY(acl_find_stream(stream, &found));
    if (found)
        return acl_code(stream_launch(found, function, argument));
    TRY(acl_code(stream_follow_null()));
    function(argument);
    return ACL_SUCCESS;
}
