/* The program that the conformance kit runs. Compile it for your device, with KERNEL and GLOBAL
 * defined as your compiler needs. Each kernel is launched as one group of one thread. */
#ifndef KERNEL
#define KERNEL
#endif
#ifndef GLOBAL
#define GLOBAL
#endif

typedef unsigned long long u64;

GLOBAL u64 conformance_counter = 42;

KERNEL void conformance_count(u64 *out) { *out = ++conformance_counter; }

KERNEL void conformance_step(u64 *data, u64 count, u64 addend) {
  for (u64 i = 0; i < count; i++)
    data[i] = data[i] * 3 + addend;
}

KERNEL void conformance_integers(u64 *out, u64 a, u64 b, u64 c, u64 d, u64 e, u64 f, u64 g, u64 h,
                                 u64 i, int j) {
  out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e;
  out[5] = f, out[6] = g, out[7] = h, out[8] = i, out[9] = (u64)j;
}

KERNEL void conformance_floats(double *out, float a, int b, double c) {
  out[0] = a, out[1] = b, out[2] = c;
}
