! Every iteration runs once, and each team and thread knows its number.
program loops
  use omp_lib
  implicit none
  integer, parameter :: sizes(5) = [0, 1, 5, 64, 1001], counts(4) = [1, 2, 7, 300]
  integer :: s, c

  do s = 1, size(sizes)
    do c = 1, size(counts)
      call check(sizes(s), counts(c))
    end do
  end do
  ! A kernel's barriers are not those of the team that starts it.
  !$omp parallel num_threads(3)
  if (omp_get_thread_num() > 0) call check(64, 2)
  !$omp end parallel
  print *, 'passed'

contains
  recursive subroutine check(n, teams)
    integer, intent(in) :: n, teams
    integer :: hits(0:n), seen(0:teams - 1), threads(0:teams - 1), total, i
    integer(8) :: wide

    hits = 0
    total = 0
    !$omp target teams distribute parallel do num_teams(teams) reduction(+: total) map(tofrom: hits)
    do i = 1, n
      hits(i) = hits(i) + 1
      total = total + i
    end do
    !$omp target teams distribute num_teams(teams) map(tofrom: hits)
    do wide = 1, n
      hits(wide) = hits(wide) + 1
    end do
    !$omp target parallel do num_threads(5) map(tofrom: hits)
    do i = 1, n
      hits(i) = hits(i) + 1
    end do
    !$omp target teams distribute parallel do num_teams(teams) thread_limit(2) nowait map(tofrom: hits)
    do wide = n, 1, -1
      hits(wide) = hits(wide) + 1
    end do
    !$omp taskwait
    if (any(hits(1:) /= 4) .or. hits(0) /= 0) error stop 'an iteration did not run once'
    if (total /= n*(n + 1)/2) error stop 'reduction'

    seen = 0
    !$omp target teams num_teams(teams) thread_limit(3) map(tofrom: seen, threads)
    !$omp parallel num_threads(8)
    if (omp_get_thread_num() == omp_get_num_threads() - 1) then
      seen(omp_get_team_num()) = seen(omp_get_team_num()) + omp_get_num_teams()
      threads(omp_get_team_num()) = omp_get_num_threads()
    end if
    !$omp end parallel
    !$omp end target teams
    if (any(seen /= teams)) error stop 'team numbers'
    if (.not. omp_in_parallel() .and. any(threads /= 3)) error stop 'thread_limit'
  end subroutine
end program
