! A mapping cannot grow.
program extends
  implicit none
  real(8), allocatable :: cells(:)
  allocate (cells(10))
  !$omp target enter data map(alloc: cells(1:4))
  !$omp target enter data map(alloc: cells)
end program
