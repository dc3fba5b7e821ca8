"""The native half of `thread_pool.py`, in LLVM IR.

The queue holds the chunks left (word 0), the chunks unfinished (word 8), and the job (words 16 to 20). A thread
reads the job only after it has won a chunk, and the job cannot change until that chunk is finished.
"""


def source(lead: str, help: str) -> str:
    """A module that defines the leader's function and the helpers' under these names."""
    return f"""
%job = type {{ ptr, ptr, i64, i64, i64 }} ; function, arguments, items, items per chunk, chunks

declare i32 @sched_yield()
declare i64 @llvm.smin.i64(i64, i64)

define internal i1 @work(ptr %queue) {{
entry:
  %unfinished = getelementptr i64, ptr %queue, i64 8
  %posted = getelementptr i64, ptr %queue, i64 16
  br label %look
look:
  %worked = phi i1 [false, %entry], [%worked, %bid], [true, %run]
  %left = load atomic i64, ptr %queue acquire, align 8
  %any = icmp sgt i64 %left, 0
  br i1 %any, label %bid, label %leave
bid:
  %fewer = sub i64 %left, 1
  %outcome = cmpxchg ptr %queue, i64 %left, i64 %fewer acq_rel acquire
  %won = extractvalue {{ i64, i1 }} %outcome, 1
  br i1 %won, label %run, label %look
run:
  %job = load %job, ptr %posted
  %function = extractvalue %job %job, 0
  %arguments = extractvalue %job %job, 1
  %items = extractvalue %job %job, 2
  %each = extractvalue %job %job, 3
  %chunks = extractvalue %job %job, 4
  %chunk = sub i64 %chunks, %left
  %start = mul i64 %chunk, %each
  %end = add i64 %start, %each
  %stop = call i64 @llvm.smin.i64(i64 %end, i64 %items)
  call void %function(ptr %arguments, i64 %start, i64 %stop)
  atomicrmw sub ptr %unfinished, i64 1 acq_rel
  br label %look
leave:
  ret i1 %worked
}}

define void @{lead}(ptr %queue, ptr %function, ptr %arguments, i64 %items, i64 %each) {{
entry:
  %unfinished = getelementptr i64, ptr %queue, i64 8
  %posted = getelementptr i64, ptr %queue, i64 16
  %last = sub i64 %items, 1
  %whole = udiv i64 %last, %each
  %chunks = add i64 %whole, 1
  %job0 = insertvalue %job poison, ptr %function, 0
  %job1 = insertvalue %job %job0, ptr %arguments, 1
  %job2 = insertvalue %job %job1, i64 %items, 2
  %job3 = insertvalue %job %job2, i64 %each, 3
  %job4 = insertvalue %job %job3, i64 %chunks, 4
  store %job %job4, ptr %posted
  store atomic i64 %chunks, ptr %unfinished release, align 8
  store atomic i64 %chunks, ptr %queue release, align 8
  call i1 @work(ptr %queue)
  br label %look
look:
  %busy = load atomic i64, ptr %unfinished acquire, align 8
  %done = icmp eq i64 %busy, 0
  br i1 %done, label %leave, label %wait
wait:
  call i32 @sched_yield()
  br label %look
leave:
  ret void
}}

define void @{help}(ptr %queue, i64 %spins) {{
entry:
  br label %look
look:
  %idle = phi i64 [0, %entry], [%next, %look]
  %worked = call i1 @work(ptr %queue)
  call i32 @sched_yield()
  %longer = add i64 %idle, 1
  %next = select i1 %worked, i64 0, i64 %longer
  %tired = icmp sge i64 %next, %spins
  br i1 %tired, label %leave, label %look
leave:
  ret void
}}
"""
