/* How the user's running jobs stand. The files in status/ do the work, in the order of the calls
 * below. */
#include "commands.h"
#include "status/inquiry.h"
#include "status/report.h"

int status_run(void)
{
    struct census census = {0};
    int code = inquiry_run(&census);

    if (!code) {
        census_conclude(&census);
        code = report_write(&census) ? FOUND_FAULT : 0;
    }
    census_free(&census);
    return code;
}
