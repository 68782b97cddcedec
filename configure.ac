AC_PREREQ([2.69])
AC_INIT([Reprise], [0.1.0], [], [reprise])
AC_CONFIG_SRCDIR([src/base/util.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
: ${AR_FLAGS=cr}
AM_PROG_AR
AC_SUBST([ARFLAGS], [cr])
LT_INIT([disable-static])

PKG_CHECK_MODULES([XML], [libxml-2.0])
PKG_CHECK_MODULES([OPENSSL], [openssl >= 3.0])
PKG_CHECK_MODULES([JANSSON], [jansson])
PKG_CHECK_MODULES([XXHASH], [libxxhash >= 0.8])
PKG_CHECK_MODULES([ZLIB], [zlib])
PKG_CHECK_MODULES([MHD], [libmicrohttpd gnutls])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [], [AC_MSG_WARN([cmocka is missing; make check needs it])])

dnl Neither of these has a pkg-config file on Debian.
AC_CHECK_LIB([ev], [ev_run], [AC_SUBST([EV_LIBS], [-lev])], [AC_MSG_ERROR([libev is missing])])
AC_CHECK_LIB([wslay], [wslay_frame_context_init], [AC_SUBST([WSLAY_LIBS], [-lwslay])],
             [AC_MSG_ERROR([wslay is missing])])

dnl On x86, libxxhash can choose the widest vectors that the processor has.
AC_CHECK_LIB([xxhash], [XXH3_64bits_dispatch], [AC_CHECK_HEADERS([xxh_x86dispatch.h])])

WARNING_CFLAGS="-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla -Wundef"
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "x$enable_werror" = xyes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])
AC_SUBST([WARNING_CFLAGS])

dnl On x86, GCC clears a struct with `rep stos`, which is slow to start. libc's memset is quicker.
dnl Fields that were just written one by one stall the processor if they are then read as one vector.
user_CFLAGS=$CFLAGS
for flag in -mstringop-strategy=libcall -fno-tree-slp-vectorize; do
    AC_MSG_CHECKING([whether $CC accepts $flag])
    CFLAGS="$user_CFLAGS -Werror $flag"
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([int used;])], [AC_MSG_RESULT([yes]); SPEED_CFLAGS="$SPEED_CFLAGS $flag"], [AC_MSG_RESULT([no])])
done
CFLAGS=$user_CFLAGS
AC_SUBST([SPEED_CFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
