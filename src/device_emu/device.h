/* This module keeps each thread's current device. Devices differ only in their streams. */
#ifndef DEVICE_EMU_DEVICE_H
#define DEVICE_EMU_DEVICE_H

enum { DEVICE_UNSET = -1 };

/* LCAL_ERROR_NOT_FOUND if LCCL_DEVICES gives no such device. */
int device_check(int device);

void device_choose(int device); /* also takes DEVICE_UNSET */
int device_chosen(void);

/* The chosen one, or else 0. */
int device_current(void);

#endif
