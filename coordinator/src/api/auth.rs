use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA256, digest};
use tabletide_common::{Code, Secret};
use tonic::service::Interceptor;
use tonic::{Request, Status};

pub(crate) struct Tokens {
    /// Opens the public API.
    pub admin: Secret,
    /// Opens the worker protocol, which carries connections' secrets, and nothing else.
    pub worker: Secret,
}

/// Lets a call through only if it bears `token`.
pub(super) fn require(token: &Secret) -> impl Interceptor + Clone + use<> {
    let expected = digest(&SHA256, token.expose().as_bytes());
    move |request: Request<()>| {
        let header = request.metadata().get("authorization").and_then(|value| value.to_str().ok());
        let bearer = header.and_then(|header| header.split_once(' '));
        let cause = match bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            None => "the call carries no token",
            Some((_, given)) => {
                let given = digest(&SHA256, given.as_bytes());
                if verify_slices_are_equal(given.as_ref(), expected.as_ref()).is_ok() {
                    return Ok(request);
                }
                "the token is not valid on this server"
            }
        };
        let fix =
            "Run `tdk login --server HOST:PORT --token TOKEN`; the server's is in its login.json.";
        Err(Status::from(Code::Unauthenticated.because(cause).fix(fix)))
    }
}
