//! The bundle's script, with one line for each run of the OpenMP suite.

use super::directives::Run;

/// The script's exit status if there is no device.
pub const NOTHING_RAN: i32 = 77;

const START: &str = r#"#!/bin/sh
# Tests offload-kit on an sm_90 GPU. It needs only the NVIDIA driver.
#   --host   Use the host device instead
#   --quick  Only check that the benchmarks run
cd "$(dirname "$0")" || exit 2
plugin=cuda arch=sm_90 quick= passed=0 failed=0
for option; do
  case $option in
    --host) plugin=host arch=generic ;;
    --quick) quick=--quick ;;
    *) echo "usage: $0 [--host] [--quick]" >&2; exit 2 ;;
  esac
done
ulimit -c 0
export LD_LIBRARY_PATH="./lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
# Each program has code for both plugins, so the other one's devices are hidden.
if [ $plugin = cuda ]; then export OFFLOAD_HOST_DEVICES=0; else export CUDA_VISIBLE_DEVICES=; fi

# check NAME STATUS PATTERN COMMAND...
check() {
  name=$1 expected=$2 pattern=$3
  shift 3
  output=$(exec 2>&1; timeout --signal=KILL 120 env "$@"; exit $?)
  status=$?
  if [ $status = "$expected" ] && printf '%s\n' "$output" | grep -q -e "$pattern"; then
    passed=$((passed + 1))
    echo "ok      $name"
  else
    failed=$((failed + 1))
    printf 'FAILED  %s: status %s, expected %s and /%s/\n%s\n' "$name" $status "$expected" "$pattern" "$output"
  fi
}

devices=$(bin/offload devices) || exit 2
printf '%s\n\n' "$devices"
if ! printf '%s\n' "$devices" | grep -q "^[0-9][0-9]* *$plugin .* $arch "; then
  echo "NOTHING RAN: there is no $plugin device of the architecture $arch."
  exit NOTHING_RAN
fi

if [ $plugin = cuda ]; then images='kernels.cubin kernels.ptx kernels.fatbin'; else images=host.so; fi
for image in $images; do
  check "conformance $image" 0 '^ok .*queued launches' bin/offload check-plugin $plugin --image kernels/$image
done
"#;

const END: &str = r#"
if [ $plugin = cuda ]; then
  echo
  if OMP_TARGET_OFFLOAD=mandatory bin/offload run -- bin/bench $quick; then passed=$((passed + 1)); else failed=$((failed + 1)); fi
fi
printf '\n%s passed and %s failed on the %s plugin.\n' $passed $failed $plugin
[ $failed = 0 ]
"#;

#[derive(Default)]
pub struct Script {
    checks: String,
}

fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// A directive's message as a basic regular expression.
fn pattern_of(message: &str, source: &str) -> String {
    let mut pattern = String::new();
    for char in message.replace(" ... ", "\0").chars() {
        match char {
            '\0' => pattern.push_str(".*"),
            '.' | '[' | ']' | '*' | '^' | '$' | '\\' => pattern.extend(['\\', char]),
            _ => pattern.push(char),
        }
    }
    let marks = source
        .lines()
        .zip(1..)
        .filter_map(|(line, number)| Some((line.strip_prefix('#')?.split_once("// @")?.1, number)));
    marks.fold(pattern, |text, (name, line)| {
        text.replace(&format!("@{name}"), &format!(":{line}:1"))
    })
}

impl Script {
    pub fn add(&mut self, program: &str, source: &str, run: &Run) {
        let env: Vec<_> = run.env.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let name = [&env[..], &[program.into()], &run.args].concat().join(" ");
        let status = if run.aborts { "134" } else { "0" };
        let pattern = match run.message.as_str() {
            "" => "passed without libLLVM".into(),
            message => pattern_of(message, source),
        };
        let start = ["bin/offload", "run", "--", &format!("programs/{program}")].map(String::from);
        let words = [&[name, status.into(), pattern][..], &env, &start, &run.args].concat();
        let words: Vec<_> = words.iter().map(|word| quoted(word)).collect();
        self.checks += &format!("check {}\n", words.join(" "));
    }

    pub fn skip(&mut self, program: &str, reason: &str) {
        self.checks += &format!("echo {}\n", quoted(&format!("skipped {program}: {reason}")));
    }

    pub fn text(&self) -> String {
        [&START.replace("NOTHING_RAN", &NOTHING_RAN.to_string()), &self.checks, END].concat()
    }
}
