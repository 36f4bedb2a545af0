/* The protocol of src/heap/owner.h and remote.c, for one span and sequentially consistent memory.
 *
 * Thread 0 has filled the span. Each thread then, in any order, frees blocks (anyone's), gives its current span
 * up, takes the span from a list and allocates from it, and at last flushes its batch and parks; thread 1
 * alone adopts and takes spans. Each step makes at most one access that others can race with. spin checks that
 *
 *   only a span without live blocks is destroyed, and nothing uses it after that
 *   no slot is handed out while it is live, and no two threads are ever in the unlocked update of `taken`
 *   when all is freed and every thread has ended, the span has been destroyed: no count or review was lost
 *
 * With DOUBLE_FREE two threads may both pass the check of one block; then only the first must hold. Each BUG_
 * removes a step of the protocol, to show that the check can fail. */

#define SLOTS 2
#define THREADS 3
#define SHARED THREADS
#define NOBODY (THREADS + 1)
#define GONE (THREADS + 2)
#define WORTH_A_SCAN_AT (SLOTS - 1)
#define USED (taken - remote_freed)
#define MAY_FREE(slot) (live[slot] && (!claimed[slot] || double_frees_left))
#define NONE_LIVE (!live[0] && !live[1])

mtype = {CURRENT, CROWDED, LISTED};

bool live[SLOTS] = true;   /* the states */
bool claimed[SLOTS];       /* a thread has decided to free this block */
byte owner = 0;
mtype place = CURRENT;
short taken = SLOTS, remote_freed, review_at = -1;
bool locked[THREADS + 1], parked[THREADS + 1];
byte counting, ended;
byte allocations_left = 1;
#ifdef DOUBLE_FREE
byte double_frees_left = 1;
#define EXACT(condition) skip
#else
byte double_frees_left = 0;
#define EXACT(condition) assert(condition)
#endif

inline lock(which) { atomic { !locked[which] -> locked[which] = true } }

inline review() {
    do
    :: seen = owner;
       if
       :: seen == GONE -> break
       :: seen == NOBODY -> atomic { if :: owner == NOBODY -> owner = SHARED :: else fi }
       :: else -> lock(seen); if :: owner == seen -> break :: else -> locked[seen] = false fi
       fi
    od;
    if
    :: seen == GONE
    :: else ->
       used = USED;
       if
       :: place == CURRENT || used > review_at
       :: else ->
#ifndef BUG_TRUST_THE_COUNT
          if :: used <= 0 -> used = live[0] + live[1] :: else fi;
#endif
          if
          :: used <= 0 -> atomic { assert(NONE_LIVE); owner = GONE; place = CROWDED }
          :: else ->
             if
             :: place == CROWDED && parked[seen] && seen != SHARED ->
                lock(SHARED); owner = SHARED; locked[seen] = false; seen = SHARED
             :: else
             fi;
             d_step { place = LISTED; review_at = 0; used = 0 }
          fi
       fi;
       locked[seen] = false
    fi;
    d_step { seen = 0; used = 0 }
}

inline count_pending() {
    d_step { EXACT(owner != GONE); remote_freed = remote_freed + pending; pending = 0; due = true }
}

inline count_own(change) {
    d_step { counting++; EXACT(counting == 1 && owner == me); used = taken };
    d_step { taken = used + change; counting--; used = 0 }
}

proctype thread(byte me; bool credit) {
    bool current = me == 0, due;
    byte slot, seen, pending;
    short used;
    do
    :: due ->
       d_step { due = false; used = taken };
       used = used - remote_freed;
       if :: used <= review_at -> review() :: else -> used = 0 fi
    :: !due ->
       if
       :: d_step {
              MAY_FREE(0) || MAY_FREE(1) ->
              slot = (MAY_FREE(0) -> 0 : 1);
              double_frees_left = double_frees_left - claimed[slot];
              claimed[slot] = true;
              seen = owner
          };
          d_step { EXACT(owner != GONE); live[slot] = false; claimed[slot] = false; slot = 0 };
          d_step {
              if :: seen != me && credit && owner == NOBODY -> owner = me; seen = me; credit = false :: else fi;
              due = seen == me;
              pending = pending + !due;
              seen = 0
          };
          if :: due -> count_own(-1) :: else fi
       :: pending -> count_pending()
       :: current ->
          lock(me);
          d_step { place = CROWDED; review_at = WORTH_A_SCAN_AT };
          owner = NOBODY;
          d_step { locked[me] = false; current = false };
#ifndef BUG_NO_CHECK_AFTER_GIVING_UP
          due = true
#endif
       :: me == 1 && !current && allocations_left && place == LISTED && (owner == me || owner == SHARED) ->
          if :: seen = me :: seen = SHARED fi;
          lock(seen);
          if
          :: owner == seen && place == LISTED ->
             d_step { place = CURRENT; review_at = -1; current = true }; owner = me
          :: else
          fi;
          d_step { locked[seen] = false; seen = 0 }
       :: atomic { current && allocations_left && (!live[0] || !live[1]) -> allocations_left--; slot = live[0] };
          count_own(1);
          d_step { assert(owner == me && !live[slot]); live[slot] = true; slot = 0 }
       :: !current && !pending && (me == 0 || (ended == me && NONE_LIVE)) ->
          lock(me); parked[me] = true;
          if
          :: owner == me && place == LISTED -> lock(SHARED); owner = SHARED; locked[SHARED] = false
          :: else
          fi;
          locked[me] = false;
          break
       fi
    od;
    atomic { ended++; EXACT(ended < THREADS || owner == GONE) }
}

init {
    atomic { parked[SHARED] = true; run thread(0, false); run thread(1, true); run thread(2, false) }
}
