; The host's definitions of the functions that vertices call, but for the AMP block.

declare <4 x float> @llvm.fabs.v4f32(<4 x float>)
declare <4 x float> @llvm.copysign.v4f32(<4 x float>, <4 x float>)
declare <4 x float> @llvm.log.v4f32(<4 x float>)

; Workers share no bytes within a launch, so they may run one after another.
define void @ipu.run_workers(ptr %code, ptr addrspace(1) %tile, ptr %arguments, ptr %frame) {
entry:
  %workers = load i32, ptr @ipu.workers
  br label %loop
loop:
  %worker = phi i32 [ 0, %entry ], [ %next, %loop ]
  call void %code(ptr addrspace(1) %tile, ptr %arguments, ptr %frame, i32 %worker) noinline
  %next = add i32 %worker, 1
  %more = icmp ult i32 %next, %workers
  br i1 %more, label %loop, label %done, !llvm.loop !0
done:
  ret void
}

!0 = distinct !{!0, !1}
!1 = !{!"llvm.loop.unroll.disable"}

define internal <4 x float> @horner(<4 x float> %sum, <4 x float> %x, float %term) alwaysinline {
  %lane = insertelement <4 x float> poison, float %term, i32 0
  %terms = shufflevector <4 x float> %lane, <4 x float> poison, <4 x i32> zeroinitializer
  %product = fmul <4 x float> %sum, %x
  %next = fadd <4 x float> %product, %terms
  ret <4 x float> %next
}

; e^x = 2^n · e^r, with n the whole number nearest x/ln 2 and a Taylor series for e^r.
define <4 x float> @ipu.exp.v4f32(<4 x float> %unbounded) alwaysinline {
  %is_low = fcmp olt <4 x float> %unbounded, splat (float -104.0)
  %raised = select <4 x i1> %is_low, <4 x float> splat (float -104.0), <4 x float> %unbounded
  %is_high = fcmp ogt <4 x float> %raised, splat (float 89.0)
  %x = select <4 x i1> %is_high, <4 x float> splat (float 89.0), <4 x float> %raised
  ; Adding 1.5·2^23 rounds to a whole number, and leaves it in the low bits.
  %shifted = call <4 x float> @horner(<4 x float> %x, <4 x float> splat (float 0x3FF7154760000000), float 12582912.0)
  %n = fsub <4 x float> %shifted, splat (float 12582912.0)
  ; ln 2 in two parts, the first short enough for an exact product.
  %coarse = fmul <4 x float> %n, splat (float 0.693359375)
  %fine = fmul <4 x float> %n, splat (float 0xBF2BD01060000000)
  %rough = fsub <4 x float> %x, %coarse
  %r = fsub <4 x float> %rough, %fine
  %p5 = call <4 x float> @horner(<4 x float> splat (float 0x3F56C16C20000000), <4 x float> %r, float 0x3F81111120000000)
  %p4 = call <4 x float> @horner(<4 x float> %p5, <4 x float> %r, float 0x3FA5555560000000)
  %p3 = call <4 x float> @horner(<4 x float> %p4, <4 x float> %r, float 0x3FC5555560000000)
  %p2 = call <4 x float> @horner(<4 x float> %p3, <4 x float> %r, float 0.5)
  %p1 = call <4 x float> @horner(<4 x float> %p2, <4 x float> %r, float 1.0)
  %p0 = call <4 x float> @horner(<4 x float> %p1, <4 x float> %r, float 1.0)
  ; 2^n as two factors, since n can lie outside the range of an exponent.
  %bits = bitcast <4 x float> %shifted to <4 x i32>
  %biased = sub <4 x i32> %bits, splat (i32 1262485250) ; the bits of 1.5·2^23, less twice the bias
  %first = lshr <4 x i32> %biased, splat (i32 1)
  %second = sub <4 x i32> %biased, %first
  %first_bits = shl <4 x i32> %first, splat (i32 23)
  %second_bits = shl <4 x i32> %second, splat (i32 23)
  %first_factor = bitcast <4 x i32> %first_bits to <4 x float>
  %second_factor = bitcast <4 x i32> %second_bits to <4 x float>
  %half_way = fmul <4 x float> %p0, %first_factor
  ; Underflowing all the way to 0 is slow on some hosts, and masks do it often.
  %last_factor = select <4 x i1> %is_low, <4 x float> zeroinitializer, <4 x float> %second_factor
  %power = fmul <4 x float> %half_way, %last_factor
  ret <4 x float> %power
}

; (1 - e^-2x) / (1 + e^-2x), or the Taylor series below 1/4, where that cancels.
define <4 x float> @ipu.tanh.v4f32(<4 x float> %x) alwaysinline {
  %size = call <4 x float> @llvm.fabs.v4f32(<4 x float> %x)
  %exponent = fmul <4 x float> %size, splat (float -2.0)
  %is_flat = fcmp olt <4 x float> %exponent, splat (float -40.0)
  %bounded = select <4 x i1> %is_flat, <4 x float> splat (float -40.0), <4 x float> %exponent
  %power = call <4 x float> @ipu.exp.v4f32(<4 x float> %bounded)
  %above = fsub <4 x float> splat (float 1.0), %power
  %below = fadd <4 x float> splat (float 1.0), %power
  %ratio = fdiv <4 x float> %above, %below
  %far = call <4 x float> @llvm.copysign.v4f32(<4 x float> %ratio, <4 x float> %x)
  %square = fmul <4 x float> %x, %x
  %p2 = call <4 x float> @horner(<4 x float> splat (float 0xBFABA1BA20000000), <4 x float> %square, float 0x3FC1111120000000)
  %p1 = call <4 x float> @horner(<4 x float> %p2, <4 x float> %square, float 0xBFD5555560000000)
  %p0 = call <4 x float> @horner(<4 x float> %p1, <4 x float> %square, float 1.0)
  %near = fmul <4 x float> %x, %p0
  %is_near = fcmp olt <4 x float> %size, splat (float 0.25)
  %result = select <4 x i1> %is_near, <4 x float> %near, <4 x float> %far
  ret <4 x float> %result
}

define <4 x float> @ipu.ln.v4f32(<4 x float> %x) alwaysinline {
  %result = call <4 x float> @llvm.log.v4f32(<4 x float> %x)
  ret <4 x float> %result
}

define <4 x float> @ipu.sigmoid.v4f32(<4 x float> %x) alwaysinline {
  %negated = fneg <4 x float> %x
  %power = call <4 x float> @ipu.exp.v4f32(<4 x float> %negated)
  %below = fadd <4 x float> splat (float 1.0), %power
  %result = fdiv <4 x float> splat (float 1.0), %below
  ret <4 x float> %result
}

define <4 x half> @ipu.sigmoid.v4f16(<4 x half> %x) alwaysinline {
  %wide = fpext <4 x half> %x to <4 x float>
  %exact = call <4 x float> @ipu.sigmoid.v4f32(<4 x float> %wide)
  %result = fptrunc <4 x float> %exact to <4 x half>
  ret <4 x half> %result
}

define <4 x half> @ipu.exp.v4f16(<4 x half> %x) alwaysinline {
  %wide = fpext <4 x half> %x to <4 x float>
  %exact = call <4 x float> @ipu.exp.v4f32(<4 x float> %wide)
  %result = fptrunc <4 x float> %exact to <4 x half>
  ret <4 x half> %result
}

define <4 x half> @ipu.tanh.v4f16(<4 x half> %x) alwaysinline {
  %wide = fpext <4 x half> %x to <4 x float>
  %exact = call <4 x float> @ipu.tanh.v4f32(<4 x float> %wide)
  %result = fptrunc <4 x float> %exact to <4 x half>
  ret <4 x half> %result
}
