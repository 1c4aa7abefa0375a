// What every tile has, below the memory that programs use. A call site passes a table in $m0.
// WORKERS, WORKER_MASK and the WORKER_BASES are filled in for the target.

        .supervisor
// $m0 is the first stack, and $m1 the size of each.
set_up:
        setzi $m2, 0x640
        put $INCOMING_MUX, $m2
        // The loader leaves traps on. With none, an overflow saturates and raises its flag.
        put $FP_ICTL, $m15
        mov $m11, $m0
        WORKER_BASES
        br $m10

// Words 2, 3 and 4 are where the program runs, where it is stored, and its rounds.
overlay:
        setzi $m1, copy
        runall $m1, $m0, 0
        sync 2
// Words 0, 1 and 2 are the incoming base, the outgoing base and the program.
exchange:
        ld32 $m1, $m0, $m15, 0
        ld32 $m2, $m0, $m15, 1
        ld32 $m3, $m0, $m15, 2
        setzi $m4, idle
        setzi $m5, 1
        put $INCOMING_BASE, $m1
        put $OUTGOING_BASE, $m2
        // Why the next three are needed is not known. Every exchange that has run on a card had them.
        runall $m4, $m15, 0
        sync 2
        put $INCOMING_DCOUNT, $m5
        sync 3
        br $m3
// The program of a tile that has no part in an exchange.
no_program:
        br $m10

// Words 0 to 3 are the trip, the trips, the loop's first call site and the rounds of patches.
start_trip:
        setzi $m1, patch
        runall $m1, $m0, 0
        sync 2
        br $m10

// It has no branch of its own, so the last trip takes as long as the others.
end_trip:
        ld32 $m1, $m0, $m15, 0
        ld32 $m2, $m0, $m15, 1
        ld32 $m3, $m0, $m15, 2
        setzi $m4, 0
        add $m1, $m1, 1
        xor $m2, $m2, $m1
        movz $m10, $m2, $m3
        movz $m4, $m2, $m1
        st32 $m4, $m0, $m15, 0
        br $m10

        .worker
idle:
        exitz $m15

// In a round, each worker copies 8 bytes.
        .align 8
copy:
        get $m0, $WSR
        and $m0, $m0, WORKER_MASK
        shl $m0, $m0, 3
        ld32 $m1, $m13, $m15, 2
        ld32 $m2, $m13, $m15, 3
        ld32 $m3, $m13, $m15, 4
        { rpt $m3, 1; fnop }
        { ld64 $a0:1, $m2, $m0, 0; fnop }
        { st64step $a0:1, $m1, $m0+=, WORKERS; fnop }
        exitz $m15

// In a round, each worker adds this trip's change to one word. The patches start at word 6.
        .align 8
patch:
        get $m0, $WSR
        and $m0, $m0, WORKER_MASK
        shl $m0, $m0, 3
        add $m0, $m0, 24
        ld32 $m1, $m13, $m15, 0
        ld32 $m2, $m13, $m15, 3
        { rpt $m2, 5; fnop }
        { ld32step $m3, $m13, $m0+=, 1; fnop }
        { ld32step $m4, $m13, $m0+=, 2 * WORKERS - 1; fnop }
        { ld32 $m4, $m4, $m15, $m1; fnop }
        { ld32 $m5, $m3, $m15, 0; fnop }
        { add $m5, $m5, $m4; fnop }
        { st32 $m5, $m3, $m15, 0; fnop }
        exitz $m15

        .supervisor
        .align 8
// An exported image has its routine for host transfers here.
host:
