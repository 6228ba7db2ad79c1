//! A cache on a web server. It needs the feature `http`.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ureq::http::{Request, StatusCode, Uri, header};
use ureq::tls::{RootCerts, TlsConfig};

use super::{Error, ErrorKind, Event};
use crate::cache::Key;

/// For a connection, and for the start of an answer.
const PATIENCE: Duration = Duration::from_secs(3);
/// Below this many bytes a second, a compile is faster.
const SLOWEST: f64 = 250e3;
const LONGEST_TRANSFER: Duration = Duration::from_secs(15);
const MAX_ENTRY_BYTES: u64 = 1 << 30;

/// A server that answers `GET` and `PUT` for `URL/ac/KEY`, as Bazel's and ccache's caches do.
///
/// Whoever can write to it decides what links get. A server that is down, is slow or answers with
/// damage costs one warning.
#[derive(Clone)]
pub struct HttpCache {
    url: String,
    /// Without a password.
    shown: String,
    token: Option<String>,
    is_read_only: bool,
}

impl fmt::Debug for HttpCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HttpCache({})", self.shown)
    }
}

impl HttpCache {
    /// This sends nothing yet.
    ///
    /// # Errors
    /// `url` is not an `http` or `https` address, or has a query.
    pub fn new(url: &str) -> Result<Self, Error> {
        let url = url.trim().trim_end_matches('/');
        let shown = url.parse::<Uri>().ok().filter(|_| !url.contains(['?', '#'])).and_then(|uri| {
            let scheme = uri.scheme_str().filter(|it| ["http", "https"].contains(it))?;
            let host = uri.authority()?.as_str().rsplit('@').next()?;
            Some(format!("{scheme}://{host}{}", uri.path().trim_end_matches('/')))
        });
        let cause = "expected http://HOST/PATH or https://HOST/PATH, in ASCII and without a query";
        let shown =
            shown.ok_or_else(|| Error::new(ErrorKind::BadOption, "the cache's URL", cause))?;
        Ok(Self { url: url.into(), shown, token: None, is_read_only: false })
    }

    /// Sends `Authorization: Bearer TOKEN`. No message ever has the token.
    ///
    /// # Errors
    /// Apart from spaces around it, the token is not all visible ASCII.
    pub fn token(mut self, token: &str) -> Result<Self, Error> {
        if !token.trim().bytes().all(|byte| byte.is_ascii_graphic()) {
            let cause = "it has a space, or a character that is not ASCII";
            return Err(Error::new(ErrorKind::BadOption, "the cache's token", cause));
        }
        self.token = Some(token.trim().into());
        Ok(self)
    }

    /// Whether to store nothing there.
    #[must_use]
    pub fn read_only(mut self, is_read_only: bool) -> Self {
        self.is_read_only = is_read_only;
        self
    }

    pub(super) fn connect<'a>(
        &'a self,
        observer: &'a (dyn Fn(Event<'_>) + Sync),
    ) -> Connection<'a> {
        #[expect(deprecated, reason = "the other provider takes minutes to build")]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(Some(PATIENCE))
            .timeout_connect(Some(PATIENCE))
            .timeout_recv_response(Some(PATIENCE))
            .timeout_global(Some(LONGEST_TRANSFER));
        Connection {
            cache: self,
            agent: config.build().into(),
            observer,
            reads: true.into(),
            writes: (!self.is_read_only).into(),
            has_warned: false.into(),
        }
    }
}

/// One link's use of it.
pub(super) struct Connection<'a> {
    cache: &'a HttpCache,
    agent: ureq::Agent,
    observer: &'a (dyn Fn(Event<'_>) + Sync),
    reads: AtomicBool,
    writes: AtomicBool,
    has_warned: AtomicBool,
}

impl Connection<'_> {
    pub fn get(&self, key: &Key) -> Option<Vec<u8>> {
        match self.reads.load(Relaxed).then(|| self.exchange("GET", key, &[]))?? {
            (StatusCode::NOT_FOUND, _) => return None,
            // The link's own object will replace it.
            (StatusCode::OK, entry) => match key.checked(entry) {
                None => {
                    self.warn(format_args!("the entry {key} is damaged; such modules are compiled"))
                }
                value => return value,
            },
            (status, _) => self.give_up(format_args!("it answers {status}")),
        }
        None
    }

    pub fn put(&self, key: &Key, value: &[u8]) {
        if self.writes.load(Relaxed)
            && let Some((status, _)) =
                self.exchange("PUT", key, &[value, &key.checksum(value)].concat())
            && !status.is_success()
        {
            self.writes.store(false, Relaxed);
            self.warn(format_args!("it answers {status} to PUT; this link stores no more there"));
        }
    }

    fn exchange(&self, method: &str, key: &Key, body: &[u8]) -> Option<(StatusCode, Vec<u8>)> {
        let mut request =
            Request::builder().method(method).uri(format!("{}/ac/{key}", self.cache.url));
        if let Some(token) = &self.cache.token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        let start = Instant::now();
        let answer = || {
            let mut response = match body {
                [] => self.agent.run(request.body(())?),
                _ => self.agent.run(request.body(body)?),
            }?;
            let body = response.body_mut().with_config().limit(MAX_ENTRY_BYTES).read_to_vec()?;
            Ok((response.status(), body))
        };
        let answer: Result<_, ureq::Error> = answer();
        let answer = answer.inspect_err(|error| self.give_up(format_args!("{error}"))).ok()?;
        let allowed = Duration::from_secs_f64(1.5 + (body.len() + answer.1.len()) as f64 / SLOWEST);
        if start.elapsed() > allowed {
            self.give_up(format_args!("an answer took {:.1?}", start.elapsed()));
        }
        Some(answer)
    }

    fn give_up(&self, cause: fmt::Arguments<'_>) {
        self.reads.store(false, Relaxed);
        self.writes.store(false, Relaxed);
        self.warn(format_args!("{cause}; this link goes on without it"));
    }

    fn warn(&self, warning: fmt::Arguments<'_>) {
        if !self.has_warned.swap(true, Relaxed) {
            (self.observer)(Event::Warning(&format!("{}: {warning}", self.cache.shown)));
        }
    }
}
