; Fork and join. One thread leads a crew through a kernel, and the others help with its long loops.
;
; Each member has a queue of neighbouring parts, so that it meets the same data in one loop after
; another. When its own is empty, it takes from the others'. The leader therefore never waits for a
; member that is asleep or has no core, unless that one has already begun a part.
;
; A part is `i32 part(buffers, closure, number, failure, ended)`, and gives zero unless it fails.

; Words that different threads write lie 128 bytes apart. `Crew` in cpu_crew.py sets the first two.
%Crew = type {
    i32,            ; 0: the number of members, the leader included
    i32,            ; 1: whether the kernel has ended
    ptr, ptr, ptr,  ; 2 to 4: the part, its buffers and its closure
    i64,            ; 5: `number << 32 | outcome` for the lowest part that has failed, or -1
    [88 x i8],
    i32,            ; 7: how many parts have ended
    [124 x i8],
    [0 x [16 x i64]]  ; 9: for each member, `end << 32 | next`
}

declare void @wgfuse_yield()

; Gives the outcome of the lowest part that failed, or zero.
define i32 @wgfuse_fork(ptr %crew, ptr %part, ptr %buffers, ptr %closure, i32 %count) nounwind {
entry:
    %part.at = getelementptr %Crew, ptr %crew, i32 0, i32 2
    %buffers.at = getelementptr %Crew, ptr %crew, i32 0, i32 3
    %closure.at = getelementptr %Crew, ptr %crew, i32 0, i32 4
    %failure.at = getelementptr %Crew, ptr %crew, i32 0, i32 5
    %ended.at = getelementptr %Crew, ptr %crew, i32 0, i32 7
    store ptr %part, ptr %part.at
    store ptr %buffers, ptr %buffers.at
    store ptr %closure, ptr %closure.at
    store atomic i64 -1, ptr %failure.at monotonic, align 8
    store atomic i32 0, ptr %ended.at monotonic, align 4
    %members = load atomic i32, ptr %crew monotonic, align 4
    br label %deal
deal:
    %member = phi i32 [0, %entry], [%following, %deal]
    %first = phi i64 [0, %entry], [%end, %deal]
    %following = add i32 %member, 1
    %scaled = mul i32 %count, %following
    %quotient = udiv i32 %scaled, %members
    %end = zext i32 %quotient to i64
    %high = shl i64 %end, 32
    %range = or i64 %high, %first
    %queue = getelementptr %Crew, ptr %crew, i32 0, i32 9, i32 %member
    store atomic i64 %range, ptr %queue release, align 8
    %dealt = icmp eq i32 %following, %members
    br i1 %dealt, label %work, label %deal
work:
    call void @drain(ptr %crew, i32 0)
    br label %join
join:
    %looks = phi i32 [0, %work], [%more, %wait]
    %ended = load atomic i32, ptr %ended.at acquire, align 4
    %joined = icmp eq i32 %ended, %count
    br i1 %joined, label %done, label %wait
wait:
    %more = call i32 @idle(i32 %looks)
    br label %join
done:
    %failure = load atomic i64, ptr %failure.at monotonic, align 8
    %sound = icmp eq i64 %failure, -1
    %outcome = trunc i64 %failure to i32
    %result = select i1 %sound, i32 0, i32 %outcome
    ret i32 %result
}

; Runs parts until the kernel ends, or until it has looked for one `patience` times in vain.
define i64 @assist(ptr %crew, i64 %number, i64 %patience) nounwind {
entry:
    %member = trunc i64 %number to i32
    %most = trunc i64 %patience to i32
    %queue = getelementptr %Crew, ptr %crew, i32 0, i32 9, i32 %member
    %over.at = getelementptr %Crew, ptr %crew, i32 0, i32 1
    br label %work
work:
    call void @drain(ptr %crew, i32 %member)
    br label %look
look:
    %looks = phi i32 [0, %work], [%more, %wait]
    %range = load atomic i64, ptr %queue monotonic, align 8
    %ready = call i1 @has_part(i64 %range)
    br i1 %ready, label %work, label %wait
wait:
    %more = call i32 @idle(i32 %looks)
    %over = load atomic i32, ptr %over.at monotonic, align 4
    %running = icmp eq i32 %over, 0
    %patient = icmp ult i32 %more, %most
    %stay = and i1 %running, %patient
    br i1 %stay, label %look, label %done
done:
    ret i64 0
}

; Empties every queue, from a member's own on. Until a part has ended, its loop cannot, so what is
; read after taking one belongs to that loop.
define internal void @drain(ptr %crew, i32 %member) noinline nounwind {
entry:
    %members = load atomic i32, ptr %crew monotonic, align 4
    %part.at = getelementptr %Crew, ptr %crew, i32 0, i32 2
    %buffers.at = getelementptr %Crew, ptr %crew, i32 0, i32 3
    %closure.at = getelementptr %Crew, ptr %crew, i32 0, i32 4
    %failure.at = getelementptr %Crew, ptr %crew, i32 0, i32 5
    %ended.at = getelementptr %Crew, ptr %crew, i32 0, i32 7
    br label %choose
choose:
    %step = phi i32 [0, %entry], [%next.step, %empty]
    %sum = add i32 %member, %step
    %owner = urem i32 %sum, %members
    %queue = getelementptr %Crew, ptr %crew, i32 0, i32 9, i32 %owner
    br label %look
look:
    %seen = load atomic i64, ptr %queue monotonic, align 8
    %ready = call i1 @has_part(i64 %seen)
    br i1 %ready, label %take, label %empty
take:
    %range = atomicrmw add ptr %queue, i64 1 acquire
    %taken = call i1 @has_part(i64 %range)
    br i1 %taken, label %check, label %empty
check:
    %place = shl i64 %range, 32
    %failure = load atomic i64, ptr %failure.at monotonic, align 8
    %needless = icmp ult i64 %failure, %place
    br i1 %needless, label %count, label %run
run:
    %part = load ptr, ptr %part.at
    %buffers = load ptr, ptr %buffers.at
    %closure = load ptr, ptr %closure.at
    %number = trunc i64 %range to i32
    %outcome = call i32 %part(ptr %buffers, ptr %closure, i32 %number, ptr %failure.at, ptr %ended.at)
    %sound = icmp eq i32 %outcome, 0
    br i1 %sound, label %count, label %fail
fail:
    %low = zext i32 %outcome to i64
    %record = or i64 %place, %low
    atomicrmw umin ptr %failure.at, i64 %record monotonic
    br label %count
count:
    atomicrmw add ptr %ended.at, i32 1 release
    br label %look
empty:
    %next.step = add i32 %step, 1
    %all = icmp uge i32 %next.step, %members
    br i1 %all, label %done, label %choose
done:
    ret void
}

define internal i1 @has_part(i64 %range) nounwind {
    %next = and i64 %range, 4294967295
    %end = lshr i64 %range, 32
    %some = icmp ult i64 %next, %end
    ret i1 %some
}

; Counts a look that found nothing. Now and then it offers the core to another thread, which may be
; the very one that it is waiting for.
define internal i32 @idle(i32 %looks) nounwind {
entry:
    %more = add i32 %looks, 1
    %rest = and i32 %more, 4095
    %due = icmp eq i32 %rest, 0
    br i1 %due, label %yield, label %done
yield:
    call void @wgfuse_yield()
    br label %done
done:
    ret i32 %more
}
