//! Accepting connections, and bounding what a slow or silent one can hold.

use std::{convert::Infallible, io, net::SocketAddr, sync::Arc, time::Duration};

use axum::{Router, extract::Request, serve::Listener};
use futures_util::future::{Either, ready};
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::Semaphore,
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::base_path;
use crate::http::{SharedState, body::BodyLimits, router};

/// A burst of a thousand streams must not overflow the queue of new connections.
const BACKLOG: u32 = 4096;
/// The request line and the headers together.
const MAX_HEAD_BYTES: usize = 64 << 10;
/// Connections beyond one for each stream. The last half of them serve one request each, which must arrive quickly,
/// so that a cancel always gets through.
const SPARE_CONNECTIONS: usize = 2000;
const CROWDED_HEAD_TIMEOUT: Duration = Duration::from_secs(2);
/// Closing on a client that is still sending would reset the connection before it has read its refusal.
const LINGER: Duration = Duration::from_secs(2);

pub(super) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    // Connections inherit it: a client that has stopped reading, or vanished, is disconnected after a minute.
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(Duration::from_secs(60)))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub(super) struct Connections {
    state: SharedState,
    router: TowerToHyperService<Router>,
    read_timeout: Duration,
    bodies: BodyLimits,
    closing: CancellationToken,
    open: TaskTracker,
}

impl Connections {
    pub fn new(state: SharedState, read_timeout: Duration) -> Arc<Self> {
        let (router, bodies) = (TowerToHyperService::new(router(state.clone())), BodyLimits::new(read_timeout));
        let (closing, open) = Default::default();
        Arc::new(Self { state, router, read_timeout, bodies, closing, open })
    }

    pub async fn accept(self: &Arc<Self>, mut listener: TcpListener) -> Infallible {
        let permits = Arc::new(Semaphore::new(self.state.engine.capacity().max_readers + SPARE_CONNECTIONS));
        loop {
            let permit = permits.clone().acquire_owned().await.expect("the semaphore is never closed");
            let (stream, _) = Listener::accept(&mut listener).await;
            let (this, is_crowded) = (self.clone(), permits.available_permits() < SPARE_CONNECTIONS / 2);
            self.open.spawn(async move {
                this.serve(stream, is_crowded).await;
                drop(permit);
            });
        }
    }

    /// Lets each connection finish the reply that it is writing.
    pub async fn close(&self) {
        self.closing.cancel();
        self.open.close();
        self.open.wait().await;
    }

    async fn serve(&self, mut stream: TcpStream, is_crowded: bool) {
        stream.set_nodelay(true).ok();
        let service = service_fn(|mut request: Request<Incoming>| {
            if let Some(redirect) = base_path::strip(&self.state.base_path, request.uri_mut()) {
                return Either::Left(ready(Ok::<_, Infallible>(redirect)));
            }
            request.extensions_mut().insert(self.bodies.clone());
            Either::Right(Box::pin(self.router.call(request)))
        });
        {
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(if is_crowded { CROWDED_HEAD_TIMEOUT } else { self.read_timeout })
                .keep_alive(!is_crowded)
                .max_buf_size(MAX_HEAD_BYTES)
                .max_header_size(MAX_HEAD_BYTES)
                .serve_connection(TokioIo::new(&mut stream), service);
            tokio::pin!(connection);
            // A token of its own, so that polling it takes no lock that all connections share.
            match self.closing.child_token().run_until_cancelled(connection.as_mut()).await {
                Some(Err(error)) if !error.is_parse() => return,
                Some(_) => {}
                None => {
                    connection.as_mut().graceful_shutdown();
                    return drop(connection.await);
                }
            }
        }
        let mut sink = tokio::io::sink();
        self.closing.run_until_cancelled(timeout(LINGER, tokio::io::copy(&mut stream, &mut sink))).await;
    }
}
