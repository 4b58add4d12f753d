#include "base/testing.h"

struct testing testing;
