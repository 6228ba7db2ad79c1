// The device memory routines.
#include "check.h"

void *llvm_omp_target_alloc_host(size_t, int), *llvm_omp_target_alloc_shared(size_t, int);
void *llvm_omp_target_alloc_device(size_t, int), *llvm_omp_target_lock_mem(void *, size_t, int);
void llvm_omp_target_free_host(void *, int), llvm_omp_target_free_shared(void *, int);
void llvm_omp_target_free_device(void *, int), llvm_omp_target_unlock_mem(void *, int);

static int host, last;

static void copies(void) {
  int in[4] = {1, 2, 3, 4}, out[4] = {0};
  int *first = omp_target_alloc(16, 0), *second = llvm_omp_target_alloc_device(16, last);
  CHECK(first && second && !omp_target_alloc(0, 0));
  CHECK(!omp_target_memcpy(first, in, 16, 0, 0, 0, host));
  CHECK(omp_target_memset(second, 0, 16, last) == second);
  CHECK(!omp_target_memcpy(second, first, 8, 4, 8, last, 0));
  CHECK(!omp_target_memcpy(out, second, 16, 0, 0, host, last));
  CHECK(out[0] == 0 && out[1] == 3 && out[2] == 4 && out[3] == 0);
  CHECK(omp_target_memcpy(NULL, in, 16, 0, 0, 0, host));
  omp_target_free(first, 0);
  llvm_omp_target_free_device(second, last);
}

static void rectangles(void) {
  int in[3][4][5], out[2][3][2] = {0};
  for (int i = 0; i < 60; i++)
    in[i / 20][i / 5 % 4][i % 5] = i;
  size_t volume[] = {2, 2, 2}, from[] = {1, 2, 3}, to[] = {0, 1, 0}, zero[] = {0, 0, 0};
  size_t in_size[] = {3, 4, 5}, out_size[] = {2, 3, 2};
  void *device = omp_target_alloc(sizeof in, 0);
  CHECK(omp_target_memcpy_rect(NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, 0, host) >= 3);
  CHECK(!omp_target_memcpy_rect(device, in, 4, 3, in_size, zero, zero, in_size, in_size, 0, host));
  CHECK(!omp_target_memcpy_rect_async(out, device, 4, 3, volume, to, from, out_size, in_size, host,
                                      0, 0, NULL));
#pragma omp taskwait
  for (int i = 0; i < 8; i++)
    CHECK(out[i / 4][1 + i / 2 % 2][i % 2] == in[1 + i / 4][2 + i / 2 % 2][3 + i % 2]);
  CHECK(out[1][0][1] == 0);
  omp_target_free(device, 0);
}

static void asynchronous_copies_keep_their_order(void) {
  char in[64] = {1, 2}, out[64] = {0}, *device = omp_target_alloc(64, 0);
  omp_depend_t order;
#pragma omp depobj(order) depend(inout : device)
  CHECK(!omp_target_memcpy_async(device, in, 64, 0, 0, 0, host, 1, &order));
  omp_target_memset_async(device + 1, 9, 8, 0, 1, &order);
  CHECK(!omp_target_memcpy_async(out, device, 64, 0, 0, host, 0, 1, &order));
#pragma omp taskwait
#pragma omp depobj(order) destroy
  CHECK(out[0] == 1 && out[1] == 9 && out[8] == 9 && out[9] == 0);
  omp_target_free(device, 0);
}

static void association(void) {
  int a[2] = {1, 2}, out = 0;
  char *device = omp_target_alloc(16, 0);
  CHECK(!omp_target_associate_ptr(a, device, 8, 8, 0) && !omp_target_associate_ptr(a, device, 8, 8, 0));
  CHECK(omp_target_associate_ptr(a, device, 8, 0, 0) && omp_get_mapped_ptr(a + 1, 0) == device + 12);
#pragma omp target map(tofrom : a)
  {
    ON_DEVICE();
    a[1] = 7;
  }
#pragma omp target exit data map(delete : a)
  CHECK(!omp_target_memcpy(&out, device, 4, 0, 12, host, 0) && out == 7 && a[1] == 2 && PRESENT(a));
  CHECK(!omp_target_disassociate_ptr(a, 0) && !PRESENT(a) && omp_target_disassociate_ptr(a, 0));
  CHECK(!omp_get_mapped_ptr(a, 0) && omp_get_mapped_ptr(a, host) == a && omp_target_is_present(a, host));
  omp_target_free(device, 0);
}

static void memory_that_the_host_sees(void) {
  int *shared = llvm_omp_target_alloc_shared(4, 0), *pinned = llvm_omp_target_alloc_host(4, 0);
  int *locked = malloc(4096);
  CHECK(llvm_omp_target_lock_mem(locked, 4096, 0));
  *shared = 1, *pinned = 2, *locked = 3;
#pragma omp target is_device_ptr(shared) map(to : pinned[0 : 1], locked[0 : 1])
  {
    ON_DEVICE();
    *shared += *pinned + *locked;
  }
  CHECK(*shared == 6);
  llvm_omp_target_unlock_mem(locked, 0);
  free(locked);
  llvm_omp_target_free_shared(shared, 0);
  llvm_omp_target_free_host(pinned, 0);
}

int main(void) {
  host = omp_get_initial_device();
  last = omp_get_num_devices() - 1;
  copies();
  rectangles();
  asynchronous_copies_keep_their_order();
  association();
  memory_that_the_host_sees();
  return passed();
}
