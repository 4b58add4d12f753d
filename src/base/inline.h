/* These macros force or forbid inlining, on the paths where a call's overhead shows. */
#ifndef BASE_INLINE_H
#define BASE_INLINE_H

/* Debug and sanitizer builds would spend minutes on the copies. */
#if defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif

#define OUTLINE static __attribute__((noinline))

#endif
