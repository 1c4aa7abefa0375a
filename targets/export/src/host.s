// A tile's start-up, and its side of the host's transfers. The names in capitals are filled in.

        .supervisor
// $m0 is the transfer's number. The cycles since the last one go into the status.
host:
        get $m1, $SCOUNT_L
        setzi $m2, STATE
        ld32 $m3, $m2, $m15, CLOCK
        shl $m0, $m0, 2
        sub $m1, $m1, $m3
        st32 $m1, $m2, $m0, STATUS + 1
        // So do the flags that the workers have saved.
        setzi $m3, FLAGS
        setzi $m4, STACK_BYTES
        setzi $m5, WORKERS - 1
        setzi $m6, 0
1:      ld32 $m0, $m3, $m15, 0
        add $m3, $m3, $m4
        or $m6, $m6, $m0
        brnzdec $m5, 1b
        st32 $m6, $m2, $m15, STATUS

// Goes through the table of batches. Each has a program, a bitmap of two words, a source, a
// destination, the words to copy, and flags.
batches:
        put $INCOMING_BASE, $m15
        put $OUTGOING_BASE, $m15
        setzi $m2, STATE
        ld32 $m7, $m2, $m15, NEXT_BATCH
1:      ld32 $m0, $m7, $m15, 1
        ld32 $m1, $m7, $m15, 2
        setzi $m3, BITMAP
        st32 $m0, $m3, $m15, 0
        st32 $m1, $m3, $m15, 1
        ld32 $m6, $m7, $m15, 6
        and $m0, $m6, IS_OUTPUT
        brz $m0, 2f
        call $m9, copy
2:      ld32 $m0, $m7, $m15, 0
        setzi $m9, 3f
        br $m0
3:      and $m0, $m6, IS_OUTPUT
        brnz $m0, 4f
        call $m9, copy
4:      add $m7, $m7, BATCH_BYTES
        and $m0, $m6, ENDS_TRANSFER
        brz $m0, 1b
        st32 $m7, $m2, $m15, NEXT_BATCH
        and $m0, $m6, ENDS_RUN
        brnz $m0, finish
        // All tiles go on in one cycle, so that their counts can be compared.
        sync 3
        get $m1, $SCOUNT_L
        st32 $m1, $m2, $m15, CLOCK
        br $m10

// Packets reach only the window, so data passes through it. No worker is needed for that.
copy:
        ld32 $m3, $m7, $m15, 3
        ld32 $m4, $m7, $m15, 4
        ld32 $m5, $m7, $m15, 5
        bri 2f
1:      ld32step $m0, $m15, $m3+=, 1
        st32step $m0, $m15, $m4+=, 1
2:      brnzdec $m5, 1b
        br $m9

finish:
        setzi $m0, 1
        st32 $m0, $m2, $m15, COMPLETION
        br $m15

// The program of a batch in which the tile has no part.
sit_out:
        sans 1
        sync 1
        br $m9

boot:
        sync 3
        // The loader's workers may not have ended.
        sync 2
        setzi $m0, STACKS
        setzi $m1, STACK_BYTES
        call $m10, SET_UP
        setzi $m0, IDLE
        runall $m0, $m15, 0
        sync 2
        setzi $m0, MUX_HOST
        put $INCOMING_MUX, $m0
        sync 7
        setzi $m0, MUX_NONE
        put $INCOMING_MUX, $m0
        setzi $m10, PROGRAM
        setzi $m0, HAS_WEIGHTS
        brnz $m0, batches
        setzi $m2, STATE
        sync 3
        get $m1, $SCOUNT_L
        st32 $m1, $m2, $m15, CLOCK
        br $m10
