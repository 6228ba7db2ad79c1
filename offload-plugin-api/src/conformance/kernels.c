/* The program that the conformance kit runs. Compile it for your device, with KERNEL and GLOBAL
 * defined as your compiler needs, or as OpenCL C 2.0. Each kernel is launched as one group of one
 * thread. */
#ifdef __OPENCL_C_VERSION__
#define KERNEL __kernel
#define GLOBAL __global
#define ON_DEVICE __global
typedef unsigned long u64;
#else
#define ON_DEVICE
typedef unsigned long long u64;
#endif
#ifndef KERNEL
#define KERNEL
#endif
#ifndef GLOBAL
#define GLOBAL
#endif

GLOBAL u64 conformance_counter = 42;

KERNEL void conformance_count(ON_DEVICE u64 *out) { *out = ++conformance_counter; }

KERNEL void conformance_step(ON_DEVICE u64 *data, u64 count, u64 addend) {
  for (u64 i = 0; i < count; i++)
    data[i] = data[i] * 3 + addend;
}

KERNEL void conformance_integers(ON_DEVICE u64 *out, u64 a, u64 b, u64 c, u64 d, u64 e, u64 f,
                                 u64 g, u64 h, u64 i, int j) {
  out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e;
  out[5] = f, out[6] = g, out[7] = h, out[8] = i, out[9] = (u64)j;
}

KERNEL void conformance_floats(ON_DEVICE double *out, float a, int b, double c) {
  out[0] = a, out[1] = b, out[2] = c;
}
